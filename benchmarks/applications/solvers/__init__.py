"""Direct solvers, called through their C interfaces so that no wrapper's copies count against them.

Each is a context manager that takes CSR with sorted 32-bit indices, and yields the solve of its factorisation.
"""
