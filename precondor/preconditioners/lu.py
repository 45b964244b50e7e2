"""Complete LU with partial pivoting. The Krylov method around it is its iterative refinement."""

from precondor.factor.arrangement import equilibrated
from precondor.factor.complete import Analysis, Pivoting
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup

PIVOTING = Pivoting(symmetric=False, threshold=0.5, negligible=0.0)


def build(setup: Setup) -> Preconditioned:
    matrix = setup.matrix
    if __name__ not in setup.notes:
        singular = not matrix.row_max.all()
        setup.notes[__name__] = Analysis(matrix.rows, equilibrated(matrix), PIVOTING, setup.budget, singular)
    inverse = setup.notes[__name__].factorise(setup.budget)
    del setup.notes[__name__]
    return setup.system(inverse, exact=True)
