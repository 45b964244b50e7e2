"""Supernodal Cholesky, LDLᵀ and LU: left-looking, with pivots chosen within each panel of columns."""
