"""Complete LU with partial pivoting. The Krylov method around it is its iterative refinement."""

from precondor.compiled.operator import Operator
from precondor.cost.budget import Budget
from precondor.factor import complete
from precondor.factor.analysis import Analysis
from precondor.factor.arrangement import equilibrated, sparing_dense_columns
from precondor.factor.complete import Elimination, Pivoting
from precondor.krylov.method import Preconditioned
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.base import Setup

_PIVOTING = Pivoting(symmetric=False, threshold=0.5, negligible=0.0)
_CAREFUL = Pivoting(symmetric=False, threshold=1.0, negligible=0.0)


def analyse(setup: Setup, analysis: Analysis) -> Elimination:
    matrix = setup.matrix
    arrangement, singular = sparing_dense_columns(equilibrated(matrix), matrix.rows), not matrix.row_max.all()
    pivoting = _CAREFUL if setup.careful else _PIVOTING
    return complete.analyse(matrix.rows, arrangement, pivoting, analysis, setup.budget, singular)


def set_up(setup: Setup, elimination: Elimination) -> Preconditioned:
    return setup.factorised(complete.factorise(setup.matrix.rows, elimination, setup.budget))


def pivoted_inverse(matrix: Matrix, budget: Budget) -> Operator:
    """Both stages at once, with nothing kept."""
    return complete.factorise(matrix.rows, analyse(Setup(matrix, budget), Analysis()), budget).inverse().forward
