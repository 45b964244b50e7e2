"""Algebraic multigrid: nodes, coarsenings, the hierarchy and its cycle."""
