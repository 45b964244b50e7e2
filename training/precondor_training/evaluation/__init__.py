"""Scores a selector on matrices that it did not train on."""
