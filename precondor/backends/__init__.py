"""Private: what sets candidates up and runs them, on the host, on a device or in PETSc."""
