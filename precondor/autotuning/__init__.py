"""Tunes a caller's own function, as ppOpen-AT does."""
