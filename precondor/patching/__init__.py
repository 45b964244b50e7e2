"""Serves SciPy's direct solvers inside programs that have not heard of Precondor."""
