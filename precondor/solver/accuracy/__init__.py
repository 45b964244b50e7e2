"""Finds out how far an x with a small residual is from the solution, and brings it nearer."""
