"""Compiling every kernel ahead of its use."""
