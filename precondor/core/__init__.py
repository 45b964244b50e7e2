"""Private: the solve loop, its check of the error, and its verdict. It reaches a matrix only through a backend."""
