"""Complete LU that orders on A + Aᵀ and keeps its pivots near the diagonal, for far less fill than free pivoting.

A weak diagonal is first strengthened by a matching. That would spoil a saddle point's symmetric pattern, so its
weak unknowns get partners instead.
"""

from precondor.factor import complete, route, static
from precondor.factor.analysis import Analysis
from precondor.factor.arrangement import equilibrated, fills_diagonal, has_weak_diagonal
from precondor.factor.complete import Elimination, Pivoting
from precondor.factor.graph import compressed, graph_of, is_graph
from precondor.factor.pairing import mirrored_share, scaled_symmetrically
from precondor.factor.route import Route
from precondor.factor.supernodal.factor import Form
from precondor.krylov.method import Preconditioned
from precondor.matrix.canonical import Matrix
from precondor.matrix.traits import zero_diagonal
from precondor.preconditioners.base import Setup

_CAREFUL = Pivoting(symmetric=True, threshold=0.1, negligible=0.0)
_SINGULAR = Pivoting(symmetric=True, threshold=1e-6, negligible=1e-14)
_MIRRORED = 0.9  # of the constraints' entries
_NODES = 0.6  # for each unknown, at most


def analyse(setup: Setup, analysis: Analysis) -> Route | Elimination:
    shortcut = None if setup.careful else route.shortcut(setup.matrix, analysis, setup.budget)
    return shortcut or _in_full(setup, analysis)


def set_up(setup: Setup, plan: Route | Elimination) -> Preconditioned:
    if isinstance(plan, Elimination):
        return setup.factorised(complete.factorise(setup.matrix.rows, plan, setup.budget))
    factors = route.factorise(setup.matrix, plan, setup.budget)
    return setup.factorised(factors) if factors else set_up(setup, _in_full(setup, plan.analysis))


def _in_full(setup: Setup, analysis: Analysis) -> Route | Elimination:
    matrix, budget = setup.matrix, setup.budget
    pairs = not setup.careful and _is_symmetric_saddle(matrix)
    if pairs:
        arrangement = scaled_symmetrically(matrix)
    elif not setup.careful and _has_nodes(matrix):
        arrangement = equilibrated(matrix)
    else:
        arrangement = analysis.lasting_diagonal(matrix, budget)
    singular = not (pairs or fills_diagonal(arrangement, matrix))
    if setup.careful or singular:
        pivoting = _CAREFUL if setup.careful else _SINGULAR
        return complete.analyse(matrix.rows, arrangement, pivoting, analysis, budget, singular)
    request = static.Request(arrangement, Form.GENERAL, pairs, setup.threads, setup.rounded_for)
    return route.analyse(matrix, request, analysis, budget)


def _has_nodes(matrix: Matrix) -> bool:
    """Several fields on one mesh. A node's pivots can be exchanged within it, where a matching would tear it apart."""
    if matrix.traits.zero_diagonals or not has_weak_diagonal(matrix) or not is_graph(matrix.rows):
        return False
    return compressed(graph_of(matrix.rows)).graph.nodes <= _NODES * matrix.n


def _is_symmetric_saddle(matrix: Matrix) -> bool:
    """In its pattern."""
    traits = matrix.traits
    if not traits.saddle or traits.hermitian:
        return traits.saddle
    return mirrored_share(matrix.rows, zero_diagonal(matrix.diagonal, matrix.row_max)) >= _MIRRORED
