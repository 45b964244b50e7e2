"""The algebraic connectivity of a lattice. Its matrix has an infinity on the diagonal, so it stays with SciPy."""

import networkx

print(networkx.algebraic_connectivity(networkx.grid_2d_graph(300, 200), method="tracemin_lu", seed=0))
