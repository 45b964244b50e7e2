"""The solvers of PETSc, on any number of MPI ranks."""
