"""Ill-conditioned systems with reference solutions, to measure how far an answer can be trusted."""
