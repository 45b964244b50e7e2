"""An operator beside an approximation, and a preconditioner for the caller's own iteration."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import precondor
from tests import systems
from tests.systems import assert_solves


class Counted(spla.LinearOperator):
    def __init__(self, A):
        super().__init__(A.dtype, A.shape)
        self.A, self.products = A, 0

    def _matvec(self, x):
        self.products += 1
        y = self.A @ x
        x[:] = np.nan  # an operator may use its argument as scratch
        return y

    def _rmatvec(self, x):
        return self.A.conj().T @ x


def load(A):
    return np.random.default_rng(0).normal(size=A.shape[0])


def assert_has_its_digits(A, solution, b):
    assert_solves(A, solution, b)
    true = spla.spsolve(sp.csc_array(A), b)
    assert np.abs(solution.x - true).max() <= 10.0**-solution.trusted_digits * np.abs(true).max()
    assert solution.trusted_digits >= 3


P = systems.poisson(40)
PAIRS = {
    "the same": (P, P),
    "other units": (1e12 * P, 1e-9 * P),
    "a higher order": (P + P @ P / 12, P),
    "not symmetric": (systems.convection(40, 0.05), P),
    "complex": (P + 0.01j * sp.eye_array(1600), P),
    "a complex approximation": (P, P + 0.01j * sp.eye_array(1600)),
    "the identity": (systems.poisson(12), sp.eye_array(144)),
    "a singular approximation": (P, systems.neumann(40)),
    "large": (systems.poisson3d(22) + 0.1 * sp.eye_array(22**3), systems.poisson3d(22)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_the_answer_is_the_operators(name):
    A, approximation = PAIRS[name]
    assert_has_its_digits(A, precondor.solve(Counted(A), b := load(A), approximation=approximation), b)


def test_products_are_spared():
    A = Counted(systems.poisson3d(30))
    assert_solves(A.A, precondor.solve(A, b := load(A), approximation=A.A), b)
    assert A.products < 45


def test_the_approximation_proves_nothing_about_a_nearly_singular_operator():
    A = sp.csr_array(systems.neumann(20) + 1e-11 * sp.eye_array(400))
    true = np.cos(np.arange(400)) + 5
    with warnings.catch_warnings(action="ignore"):
        solution = precondor.solve(Counted(A), A @ true, approximation=A + sp.eye_array(400), raise_on_failure=False)
    assert not solution.trusted_digits or np.abs(solution.x - true).max() < 6 * 10.0**-solution.trusted_digits
    assert solution.status != "converged" or solution.trusted_digits


def test_a_singular_operator():
    A, b = systems.neumann(15), np.linspace(-1, 1, 225)
    given = {"approximation": A + 0.01 * sp.eye_array(225), "null_space": np.ones(225), "raise_on_failure": False}
    assert_solves(A, solution := precondor.solve(Counted(A), b, **given), b)
    assert abs(solution.x.mean()) < 1e-9
    assert precondor.solve(Counted(A), b + 1, **given).status == "inconsistent"
    with warnings.catch_warnings(action="ignore"):
        assert not precondor.solve(Counted(A), b + 1, **given | {"null_space": None, "max_iterations": 500}).solved
    with pytest.raises(precondor.InputError, match="not a null vector"):
        precondor.solve(Counted(systems.poisson(15)), b, **given)


def test_a_solver_transposes_updates_and_pickles():
    A, b = systems.convection(20), load(P)[:400]
    solver = precondor.Solver(Counted(A), approximation=systems.poisson(20))
    for step, approximation in enumerate([None, None, A, None]):
        solver.update(Counted(A := A + 0.01 * step * sp.eye_array(400)), approximation=approximation)
        assert_has_its_digits(A, solver.solve(b), b)
        assert_has_its_digits(A.T, solver.solve(b, transpose=True), b)
    B = np.column_stack([b, 1j * b[::-1]])
    assert np.allclose(A @ pickle.loads(pickle.dumps(solver)).solve(B).x, B, atol=1e-6)


def test_an_error_in_the_operator_reaches_the_caller():
    A = Counted(P)

    def product(x):
        return 1 / 0 if A.products > 4 else A @ x

    with pytest.raises(ZeroDivisionError):
        precondor.solve(spla.LinearOperator(P.shape, product, dtype=float), load(P), approximation=sp.eye_array(1600))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A, b: precondor.solve(A, b), "approximation="),
        (lambda A, b: precondor.solve(A, b, approximation=A), "must be an assembled matrix"),
        (lambda A, b: precondor.solve(A, b, approximation=np.eye(3)), r"its approximation has \(3, 3\)"),
        (lambda A, b: precondor.solve(np.nan * A, b, approximation=P), "not finite"),
        (lambda A, b: precondor.Solver(A, approximation=P).solve(b, transpose=True), "has rmatvec"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(precondor.InputError, match=message):
        call(spla.LinearOperator(P.shape, P.dot), load(P))


def test_a_preconditioner_spares_its_callers_products_and_follows_the_matrix():
    L = systems.poisson3d(30)
    M, b = precondor.preconditioner(L, method="cg"), load(L)
    for A in (L, 1e20 * (L + sp.diags_array(np.linspace(0, 9, L.shape[0])))):
        M.update(A)
        steps = []
        x, _ = spla.cg(A, b, rtol=1e-8, M=M, callback=steps.append)
        assert systems.residual(A, x, b) < 1e-8 and len(steps) < 25
    with pytest.raises(precondor.InputError, match="1,600 rows"):
        M.update(P)


def test_many_solves_pay_for_a_factorisation_and_an_update_may_choose_again():
    A = systems.poisson(150)
    M = precondor.preconditioner(A, solves=1000)
    assert M.name == "cholesky"
    M.update(A := systems.convection(150))
    assert M.name == "lu_symmetric" and np.allclose(A @ (M @ load(A)), load(A))
