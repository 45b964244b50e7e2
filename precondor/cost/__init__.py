"""Counted work: what each operation costs, and what a solve may spend."""
