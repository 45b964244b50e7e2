"""What setting a preconditioner up and applying it cost, in work: about one matrix entry read by a product.

The rates are measured, and the models are trained on the counts that they give. A kernel whose cost depends on
what it finds counts its own work as it goes.
"""

from typing import Any

VISIT = 5  # of a list entry, in the search for a fill-reducing order
ROW_LU_ENTRY, ROW_LU_MULTIPLICATION = 20.0, 0.8
SUBSTITUTION = 1.2  # of a product's work; a substitution waits on its own results, where a product does not
PRODUCT_TERM, PRODUCT_MULTIPLICATION, PRODUCT_ROW = 2.0, 0.3, 6.0  # of two sparse matrices; a term is a block
RENUMBERED_ENTRY, STRENGTH_ENTRY, INTERPOLATION_PATH = 4.0, 5.0, 5.0
SINGLE_GAIN = 1.7  # of a supernodal factorisation in single precision

_GRAPH_CALL = 2e4
_PANEL_ENTRY, _PANEL_MULTIPLICATION, _PANEL_ROW, _PANEL_CALL = 10.0, 0.07, 250.0, 2e6
_PANEL_COMPLEX_ENTRY, _PANEL_COMPLEX_MULTIPLICATION = 2.0, 4.0
_SQUARE_MULTIPLICATION = 0.1  # of width²·height, each time that a panel with delayed pivots is tried
_SUPERLU_ENTRY, _SUPERLU_MULTIPLICATION, _SUPERLU_CALL = 35.0, 0.25, 1e6
_ROW_LU_COMPLEX, _SUPERLU_COMPLEX = 2.0, 2.5  # a complex multiplication, in real ones


# Analysing


def advice(entries: int, n: int) -> float:
    return 20 * (entries + 2 * n) + 1e6


def greedy_matching(entries: int) -> float:
    return 25 * entries


def arranging(entries: int, n: int) -> float:
    return 4 * entries + 20 * n


def finding_blocks(entries: int, n: int) -> float:
    return 3 * entries + 20 * n


def compressing(entries: int, n: int) -> float:
    return 2 * entries + 10 * n


def counting(entries: int, n: int) -> float:
    return 8 * entries + 50 * n


def graph_pass(entries: int, n: int) -> float:
    return 3 * entries + 15 * n + _GRAPH_CALL


def coarsening(entries: int, n: int) -> float:
    return 7 * entries + 30 * n + _GRAPH_CALL


def improving_a_cut(entries: int) -> float:
    return 20 * entries + _GRAPH_CALL


def separating(entries: int, n: int) -> float:
    """Typically; the search counts its own."""
    return 25 * entries + 100 * n + 50 * _GRAPH_CALL


def elimination_graph(entries: int, n: int) -> float:
    return VISIT * (3 * entries + 10 * n)


def ordering(entries: int, n: int) -> float:
    """Typically; the search counts its own."""
    return 5 * elimination_graph(entries, n)


# Setting up


def pairing(entries: int, n: int) -> float:
    return 20 * entries + 100 * n


def laying_out(entries: int, n: int) -> float:
    return 5 * entries + 100 * n


def panel_multiplication(is_complex: bool) -> float:
    return _PANEL_MULTIPLICATION * (_PANEL_COMPLEX_MULTIPLICATION if is_complex else 1.0)


def panels(multiplications: Any, scattered: Any, halves: int, is_complex: bool) -> Any:
    """Of each panel, from arrays; for sharing them out."""
    return halves * (panel_multiplication(is_complex) * multiplications + scattered + 2 * _PANEL_ROW)


def supernodal(entries: float, multiplications: float, n: int, is_complex: bool) -> float:
    stored = _PANEL_ENTRY * (_PANEL_COMPLEX_ENTRY if is_complex else 1.0) * entries
    return stored + panel_multiplication(is_complex) * multiplications + _PANEL_ROW * n + _PANEL_CALL


def finding_the_gradient(entries: int, n: int) -> float:
    return 90 * entries + 1200 * n


def embedding(n: int) -> float:
    """Of a mesh with so many edges."""
    return 800 * n


def delayed_pivots(multiplications: float) -> float:
    return _SQUARE_MULTIPLICATION * multiplications


def row_lu(entries: float, multiplications: float, is_complex: bool) -> float:
    rate = (_ROW_LU_COMPLEX if is_complex else 1.0) * ROW_LU_MULTIPLICATION
    return ROW_LU_ENTRY * entries + rate * multiplications


def skeleton(factor_entries: float, entries: int, n: int) -> float:
    return 6 * factor_entries + 10 * entries + 20 * n


def scalar_lu(entries: float, multiplications: float, n: int, is_complex: bool) -> float:
    return (_ROW_LU_COMPLEX if is_complex else 1.0) * (4 * entries + 0.6 * multiplications) + 15 * n


def band_lu(below: int, above: int, n: int, is_complex: bool) -> float:
    return (_ROW_LU_COMPLEX if is_complex else 1.0) * (35 + 20 * below + 0.2 * below * (below + above) + 5 * above) * n


def superlu(entries: float, multiplications: float, is_complex: bool) -> float:
    rate = (_SUPERLU_COMPLEX if is_complex else 1.0) * _SUPERLU_MULTIPLICATION
    return _SUPERLU_ENTRY * entries + rate * multiplications + _SUPERLU_CALL


def splitting_into_triangles(entries: int, n: int) -> float:
    return 5 * (entries + 2 * n)


def diagonal_elimination(entries: int) -> float:
    return 3 * entries


def gathering_blocks(entries: int) -> float:
    return 8 * entries + 2e5


def splitting_a_saddle_point(entries: int) -> float:
    return 30 * entries + 2e6


def two_levels(entries: int, n: int) -> float:
    """SciPy's products for the coarse matrix, and the reordering of the fine one."""
    return 25 * entries + 200 * n


def breadth_first(entries: int, n: int) -> float:
    return 3 * entries + 40 * n


def multigrid_level(blocks: int, n: int) -> float:
    return 4e5 + blocks + 40 * n


def classical_splitting(entries: int, n: int) -> float:
    return 20 * entries + 30 * n


def aggregation(entries: int, n: int) -> float:
    return entries + 30 * n


def damping(entries: int, n: int) -> float:
    return 2 * entries + 25 * n


def seeking_rotations(entries: int, n: int) -> float:
    return 1.5 * entries + 40 * n


def packing(entries: int, n: int) -> float:
    return 5 * entries + 30 * n


# Applying


def permuting_there_and_back(n: int) -> float:
    return 4 * n


def rounded_product(entries: int, rows: int, block_area: int) -> float:
    """With a matrix of multigrid's, in single precision."""
    return (0.7 if block_area == 1 else 0.45) * entries + 3 * rows


def supernodal_solve(entries: int, entry_bytes: int, n: int) -> float:
    """`entries` are those of one triangle."""
    return (0.4 + 0.1 * entry_bytes) * entries + 30 * n


def scalar_solve(entries: int, n: int) -> float:
    return SUBSTITUTION * entries + 8 * n


def band_solve(height: int, n: int) -> float:
    return (20 + height) * n


def superlu_solve(entries: int, n: int) -> float:
    return 1.5 * entries + 40 * n


def block_substitution(entries: int, n: int) -> float:
    return 0.7 * entries + 5 * n


def substitutions(entries: int, n: int, row_work: float) -> float:
    """With both triangles. `row_work` is what a row costs a product, beside its entries."""
    return SUBSTITUTION * (entries + 2 * (row_work + 1) * n)


def eisenstat_combination(lower_entries: int, n: int, row_work: float) -> float:
    return lower_entries + (row_work + 2) * n
