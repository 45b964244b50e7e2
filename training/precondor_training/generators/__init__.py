"""Seeded generators of test systems. Each takes a random generator and about how many rows are wanted."""
