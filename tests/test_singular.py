"""Singular systems: solved where they can be, and explained where not."""

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from tests import systems
from tests.systems import assert_solves, residual, rhs

pytestmark = pytest.mark.filterwarnings("ignore:.*A is singular")


def zeroed(A, row=None, column=None):
    A = A.tolil()
    if row is not None:
        A[row, :] = 0
    if column is not None:
        A[:, column] = 0
    return A.tocsr()


def least_residual(A, b):
    return residual(A, np.linalg.lstsq(A.toarray(), b, rcond=1e-12)[0], b)


@pytest.mark.parametrize("m", [10, 60])
def test_a_consistent_neumann_system_is_solved(m):
    A, b = systems.neumann(m), np.random.default_rng(0).normal(size=m * m)
    b -= b.mean()
    assert_solves(A, precondor.solve(A, b), b)
    solution = precondor.solve(A, b, null_space=np.ones(m * m))
    assert_solves(A, solution, b)
    assert abs(solution.x.mean()) < 1e-10


@pytest.mark.parametrize(
    ("A", "options", "cause"),
    [
        (systems.neumann(20), {}, "sum to zero"),
        (systems.neumann(20), {"null_space": np.ones(400)}, "null_space"),
        (systems.neumann(20), {"preconditioner": "amg_sa"}, "sum to zero"),
        (sp.block_diag([systems.neumann(10), systems.poisson(10)], "csr"), {}, "sum to zero"),
        (sp.diags_array(np.linspace(1, 3, 400)) @ systems.neumann(20), {}, "outside its range"),
        (zeroed(systems.poisson(20), row=7), {}, "row 7 of A is empty"),
        (zeroed(systems.poisson(20), column=7), {}, "column 7 is empty"),
        (sp.csr_array((3, 3)), {}, "row 0 is empty"),
    ],
)
def test_an_inconsistent_system_is_called_so_with_its_least_squares_residual(A, options, cause, capfd):
    b = 1 + np.random.default_rng(0).normal(size=A.shape[0])
    solution = precondor.solve(A, b, raise_on_failure=False, **options)
    assert (solution.status, solution.converged) == ("inconsistent", False)
    assert cause in solution.message
    assert residual(A, solution.x, b) == pytest.approx(least_residual(A, b), rel=1e-4)
    assert capfd.readouterr() == ("", "")


def test_an_empty_row_is_named_even_when_the_system_can_be_solved():
    A = zeroed(systems.poisson(20), row=7)
    with pytest.warns(precondor.PrecondorWarning, match="row 7 is empty"):
        assert_solves(A, precondor.solve(A, rhs(A)), rhs(A))


@pytest.mark.parametrize("seed", range(40))
def test_a_random_pattern_is_solved_when_consistent_and_never_falsely(seed):
    random = np.random.default_rng(seed)
    n = int(random.integers(2, 120))
    A = sp.random_array((n, n), density=min(1, random.uniform(1, 4) / n), random_state=random, format="csr").ceil()
    assert_solves(A, precondor.solve(A, rhs(A)), rhs(A))
    b = random.normal(size=n)
    solution = precondor.solve(A, b, raise_on_failure=False)
    assert solution.converged == (residual(A, solution.x, b) <= 1e-8) == (least_residual(A, b) < 1e-8)


def test_a_null_vector_that_meets_only_zeros_is_known(test_data):
    A = precondor.read_matrix(next(test_data.glob("suitesparse/*/HB/bcsstm13*")))
    solution = precondor.solve(A, rhs(A))
    assert_solves(A, solution, rhs(A))
    assert solution.null_space.shape[1] >= (A.diagonal() == 0).sum() and np.abs(A @ solution.null_space).max() < 1e-10
