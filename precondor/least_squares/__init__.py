"""Rectangular and rank-deficient systems."""
