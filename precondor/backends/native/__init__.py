"""Our own kernels, on the host."""
