"""Systems from applications, with their own right-hand sides, against the solvers that an expert would use."""
