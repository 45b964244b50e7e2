"""Analyse, set up and apply: orders that are kept across matrices, and adjoints from the same set-up."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import scipy.sparse as sp

from precondor.compiled.team import Team
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.factor.ordering import MinimumDegree
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import XABCLIB, candidate
from precondor.preconditioners.lu import pivoted_inverse
from precondor.preconditioners.table import PRECONDITIONERS
from tests import systems

ANALYSED = [name for name, row in PRECONDITIONERS.items() if row.analyse]
ORDERED_ON_THE_DIAGONAL = ["lu_symmetric", "cholesky"]  # they keep their factors' layout too
EXACT = [name for name, row in PRECONDITIONERS.items() if row.exact]


def perturbed(A, seed=0, dtype=float):
    """The same pattern, with no symmetry left in the values."""
    noise = np.random.default_rng(seed).uniform(-0.05, 0.05, (2, A.nnz))
    values = A.data * (1 + noise[0] + (1j * noise[1] if dtype is complex else 0))
    return sp.csr_array((values, A.indices.copy(), A.indptr.copy()), shape=A.shape)


def suited(name, A):
    """Hermitian, with the same stored zeros, where the candidate needs that."""
    if name != "cholesky":
        return A
    A = sp.coo_array(A)
    both = np.r_[A.data, A.data.conj()] / 2, (np.r_[A.row, A.col], np.r_[A.col, A.row])
    return sp.csr_array(both, shape=A.shape)


def built(name, A, analyses=None, budget=None, **fields):
    analyses = {} if analyses is None else analyses
    return candidate(name).build(Setup(as_matrix(A), budget or Budget(), analyses=analyses, **fields))


def example(name, dtype=float):
    if name == "ams":
        return systems.curl_curl(mass=1e-3 if dtype is float else 1e-3j)
    if name == "two_level":
        return systems.quadratic(14) * (1 if dtype is float else 1 + 0.1j)
    special = {"schur": systems.saddle(20), "block_ilu0": systems.blocks(9, [[0.1, 1], [2, 0.5]])}
    A = special.get(name, systems.convection(24))
    return perturbed(A).astype(dtype) if name == "amg_rs" else suited(name, perturbed(A, dtype=dtype))


def assert_adjoint(system, tolerance=1e-12):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 2, system.n))
    u, v = real + 1j * imaginary if system.inverse.dtype.kind == "c" else real
    forward = system.inverse(u)
    gap = np.vdot(v, forward) - np.vdot(system.adjoint()(v), u)
    assert abs(gap) < tolerance * np.linalg.norm(forward) * np.linalg.norm(v)
    assert np.array_equal(system.inverse(u), forward)


def assert_inverts(system, A, tolerance=1e-10):
    b = systems.rhs(A)
    assert systems.residual(A, system.inverse(b), b) < tolerance


@pytest.fixture
def orders(monkeypatch):
    """Grows by one whenever a search for an order starts."""
    started, start = [], MinimumDegree.__init__
    monkeypatch.setattr(MinimumDegree, "__init__", lambda *given, **named: started.append(1) or start(*given, **named))
    return started


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", PRECONDITIONERS)
def test_every_preconditioner_has_an_adjoint(name, dtype):
    assert_adjoint(built(name, example(name, dtype)), 1e-7 if name == "ams" else 1e-12)  # which inverts a tiny mass


@pytest.mark.parametrize(
    ("name", "A", "fields"),
    [
        ("amg_sa", example("amg_sa", complex), {"choices": {"sweeps": 3}}),
        ("amg_sa", sp.eye_array(100) + sp.eye_array(100, k=1) / 2, {}),  # nothing to coarsen
        ("schur", systems.saddle(12), {}),
        ("ilu0", systems.scattered(200, 0), {}),
        ("ilu0", systems.convection(150), {"team": Team(2)}),
        ("ilu_robust", perturbed(systems.saddle(9)), {}),
        ("lu", sp.diags_array(np.arange(36.0)) @ systems.convection(6), {}),  # an empty row
        ("lu", np.array([[2.0]]), {}),
        ("lu_symmetric", systems.saddle(9), {}),
    ],
)
def test_the_adjoint_holds_on_the_less_common_paths(name, A, fields):
    assert_adjoint(built(name, A, **fields))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("by_superlu", [False, True])
@pytest.mark.parametrize("name", EXACT)
def test_an_exact_adjoint_agrees_with_a_dense_solve(name, by_superlu, dtype, monkeypatch):
    monkeypatch.setattr("precondor.cost.work.superlu", lambda *_: 0 if by_superlu else np.inf)
    A = suited(name, systems.scattered(80, 1, 0.1, dtype)[np.random.default_rng(0).permutation(80)])
    b = systems.rhs(A)
    np.testing.assert_allclose(built(name, A).adjoint()(b), np.linalg.solve(A.toarray().conj().T, b), rtol=1e-9)


@pytest.mark.parametrize("name", PRECONDITIONERS)
def test_a_set_up_is_freed_without_the_collector_and_its_adjoint_lives_on(name):
    analyses, A = {}, example(name)
    matrix, b = as_matrix(A), systems.rhs(A)
    gc.disable()
    try:
        system = candidate(name).build(Setup(matrix, Budget(), analyses=analyses))
        adjoint = system.adjoint()
        expected, watched = adjoint(b), [weakref.ref(part) for part in (matrix, system, system.inverse, adjoint)]
        del matrix, system
        assert np.array_equal(adjoint(b), expected)
        del adjoint
        assert [reference() for reference in watched] == [None] * 4
    finally:
        gc.enable()


@pytest.mark.parametrize("A", [perturbed(systems.convection(20)), systems.saddle(12), perturbed(systems.saddle(12))])
@pytest.mark.parametrize("name", ANALYSED)
def test_new_values_keep_the_order_and_give_what_a_fresh_set_up_does(name, A, orders):
    A = suited(name, A)
    analyses, later = {}, sp.csr_array(3 * A + sp.diags_array(A.diagonal() / 1000))
    built(name, A, analyses)
    system = built(name, later, analyses)
    assert len(orders) == 1
    assert name in ORDERED_ON_THE_DIAGONAL or len(pickle.dumps(analyses)) < 4 * A.shape[0] + A.nnz / 8 + 1500
    b = systems.rhs(later)
    assert np.array_equal(system.inverse(b), built(name, later).inverse(b))
    assert_inverts(system, later, 1e-6 if system.exact else 0.5)


@pytest.mark.parametrize("name", [name for name in ANALYSED if name != "cholesky"])
def test_another_pattern_is_noticed_even_in_the_same_arrays(name, orders):
    analyses, A = {}, perturbed(systems.convection(12))
    built(name, A, analyses)
    A.indices[2] += 1
    for other in (A, systems.convection(13)):
        b, before = systems.rhs(other), len(orders)
        system = built(name, other, analyses)
        assert len(orders) == before + 1
        assert np.array_equal(system.inverse(b), built(name, other).inverse(b))


def test_another_matching_is_noticed(orders):
    analyses = {}
    for block in ([[1, 1e-20], [1e-20, 1]], [[1e-20, 1], [1, 1e-20]]):
        A = perturbed(systems.blocks(8, block))
        assert_inverts(built("lu_symmetric", A, analyses), A)
    assert len(orders) == 2


def test_a_weak_diagonal_within_nodes_needs_no_matching(orders):
    analyses = {}
    for block in ([[1, 1e-9], [1e-9, 1]], [[1e-9, 1], [1, 1e-9]]):
        A = perturbed(systems.blocks(8, block))
        assert_inverts(built("lu_symmetric", A, analyses), A)
    assert len(orders) == 1


@pytest.mark.parametrize("name", [name for name in ANALYSED if name != "cholesky"])
def test_stored_zeros_may_come_and_go(name, orders):
    full = perturbed(systems.blocks(10, [[1e-6, 1], [1, 1e-6]]))
    first, second = full.copy(), full.copy()
    small = np.flatnonzero(np.abs(full.data) < 1e-3)
    first.data[small[::2]] = second.data[small[1::2]] = 0
    analyses = {}
    for A in (first, second, first, full, second):
        system = built(name, A, analyses)
        assert_inverts(system, A, 1e-10 if system.exact else 0.5)
    assert len(orders) == (1 if name == "lu" else 2)


@pytest.mark.parametrize("name", ANALYSED)
def test_a_halted_analysis_resumes_with_the_next_matrix(name, orders, monkeypatch):
    monkeypatch.setattr("precondor.factor.ordering._SLICE_VISITS", 1000)
    analyses, A, whole = {}, suited(name, perturbed(systems.convection(30))), Budget()
    candidate(name).analyse(Setup(as_matrix(A), whole))
    with pytest.raises(Halt):
        built(name, A, analyses, Budget(work_limit=whole.work / 2))
    later, rest = suited(name, perturbed(A, 1)), Budget()
    setup = Setup(as_matrix(later), rest, analyses=analyses)
    analysed = candidate(name).analyse(setup)
    assert len(orders) == 2
    assert 0 < rest.work < whole.work / 2
    b = systems.rhs(later)
    assert np.array_equal(candidate(name).set_up(setup, analysed).inverse(b), built(name, later).inverse(b))


@pytest.mark.parametrize("name", EXACT)
def test_a_kept_order_refuses_a_dear_factorisation_before_any_work(name):
    analyses, A = {}, suited(name, systems.convection(30))
    built(name, A, analyses)
    budget = Budget(rival=1000)
    with pytest.raises(Halt) as refusal:
        built(name, suited(name, perturbed(A)), analyses, budget)
    assert (refusal.value.status, budget.work) == (Status.ABANDONED, 0)
    assert_inverts(built(name, A, analyses, Budget(rival=refusal.value.needs)), A)


def test_the_table_says_which_preconditioners_have_a_role():
    assert XABCLIB == ("none", "jacobi", "gauss_seidel", "ilu0_diagonal", "ilu0", "ilut")
    assert [name for name, row in PRECONDITIONERS.items() if row.pivots_freely] == ["lu"]
    assert [name for name, row in PRECONDITIONERS.items() if row.for_small_systems] == ORDERED_ON_THE_DIAGONAL


def test_the_pivoted_inverse_needs_no_diagonal():
    A = systems.saddle(7)
    b = systems.rhs(A)
    assert systems.residual(A, pivoted_inverse(as_matrix(A), Budget())(b), b) < 1e-12
