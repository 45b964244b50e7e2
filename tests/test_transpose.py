"""`Solver.solve` with the transposed matrix, and with tolerances of its own."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from precondor.compiled.callback import python_operator
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import CANDIDATES, candidate
from tests import systems
from tests.factors import alter_set_ups, random_block, relative_error

WAYS = [False, True, "conjugate"]


def facing(A, transpose):
    return A.conj().T if transpose == "conjugate" else A.T if transpose else A


def skewed(A, dtype, size=0.1):
    """Neither symmetric nor Hermitian, unless `size` is at rounding level."""
    A = sp.csr_array(A, dtype=dtype, copy=True)
    A.data *= 1 + size * random_block(A.nnz, 1, dtype).ravel() / 4
    return A


def system_for(name, dtype):
    """The least symmetric one that the candidate takes."""
    blocks = systems.blocks(6, ((2, 0.5), (0.5, 1)))
    hermitian = systems.hermitian(9) if dtype is complex else systems.poisson(9)
    choices = [skewed(A, dtype) for A in (systems.convection(9), blocks, systems.saddle(6))]
    choices.append(skewed(hermitian, dtype, 1e-14))
    return next((A for A in choices if not candidate(name).objection(as_matrix(A).traits)), None)


def check(solver, A, b, transpose, **tolerances):
    solution, M = solver.solve(b, transpose=transpose, **tolerances), facing(A, transpose)
    assert solution.status == "converged"
    residual = (np.linalg.norm(b - M @ solution.x, axis=0) / np.linalg.norm(b, axis=0)).max()
    assert residual <= tolerances.get("rtol", 1e-8)
    assert solution.residual == pytest.approx(residual, rel=1e-3, abs=1e-15)
    assert relative_error(solution.x, np.linalg.solve(M.toarray(), b)) < 1e-5
    return solution


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", CANDIDATES)
def test_one_set_up_serves_every_way(name, dtype, monkeypatch):
    if (A := system_for(name, dtype)) is None:
        pytest.skip("the candidate is for real matrices")
    built = alter_set_ups(monkeypatch)
    solver, B = precondor.Solver(A, preconditioner=name), random_block(A.shape[0], 2, dtype)
    for transpose in [*WAYS[::-1], *WAYS]:
        check(solver, A, B[:, 0], transpose)
        check(solver, A, B, transpose)
    assert built == [name]


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("scale", [1, 1e-100])
def test_the_verdict_is_that_of_the_transposed_system(dtype, layout, scale):
    A = (scale * sp.diags_array(np.geomspace(1, 1e3, 144)) @ skewed(systems.convection(12), dtype)).asformat(layout)
    solver, b = precondor.Solver(A, candidates=["ilu0"]), random_block(144, 1, dtype).ravel()
    for transpose in WAYS:
        solution, M = check(solver, A, b, transpose), facing(A, transpose).toarray()
        r = b - M @ solution.x
        assert solution.backward_error == pytest.approx((abs(r) / (abs(M) @ abs(solution.x) + abs(b))).max(), rel=0.01)
        assert 1e-3 < solution.error_estimate / relative_error(solution.x, np.linalg.solve(M, b)) < 1e3
        assert solver.solve(b, solution.x, transpose=transpose).residual <= solution.residual


def test_a_complex_b_with_a_real_matrix(monkeypatch):
    A, b, built = systems.convection(12), random_block(144, 1, complex).ravel(), alter_set_ups(monkeypatch)
    solver = precondor.Solver(A)
    for transpose in WAYS[::-1] * 2:
        check(solver, A, b, transpose)
        check(solver, A, b.real, transpose)
    assert len(built) <= 2  # one for each dtype


@pytest.mark.parametrize("order", [[False, True], [True, False], [True]], ids=str)
@pytest.mark.parametrize("name", ["jacobi", "ilu_robust", "lu"])
def test_updates_set_up_at_most_once(name, order, monkeypatch):
    built, b = alter_set_ups(monkeypatch), np.ones(400)
    solver = precondor.Solver(systems.convection(20), candidates=[name])
    for c in (0.25, 0.2501, 0.26, -0.6, -0.6, 0.5):
        A, before = systems.convection(20, c), len(built)
        solver.update(A)
        for k, transpose in enumerate(order * 3):
            check(solver, A, np.cos(k * np.arange(400)) + b, transpose)
        assert len(built) - before <= 1


def test_a_useless_adjoint_is_replaced_and_then_nothing_is_set_up_again(monkeypatch):
    def spoiled(chosen, setup, system):
        nothing = python_operator(lambda x: 0 * x, system.n, float, 1.0)
        return dataclasses.replace(system, adjoint=lambda: nothing) if chosen.name == "ilu0" else system

    A, b, built = systems.convection(12), np.ones(144), alter_set_ups(monkeypatch, spoiled)
    solver = precondor.Solver(A, settings=precondor.Settings("ilu0"))
    check(solver, A, b, False)
    assert len(check(solver, A, b, True).attempts) > 1
    before = list(built)
    for transpose in [False, True] * 2:
        assert len(check(solver, A, b, transpose).attempts) == 1
    assert built == before


@pytest.mark.parametrize("limit", [8e6, 12e6, 24e6])
@pytest.mark.parametrize("name", ["auto", "ilu0"])
def test_both_ways_together_keep_to_the_memory_limit(name, limit):
    A, b = systems.convection(120), np.ones(14400)

    def solve_both_ways():
        solver = precondor.Solver(A, preconditioner=name, memory_limit=limit, raise_on_failure=False)
        for transpose in [False, True] * 2:
            solution = solver.solve(b, transpose=transpose)
            # The least limit leaves GMRES(30) no room beside a transposed copy.
            if not (transpose and name == "ilu0" and limit == 8e6):
                systems.assert_solves(facing(A, transpose), solution, b)

    solve_both_ways()  # compiling takes memory too
    tracemalloc.start()
    try:
        solve_both_ways()
        assert tracemalloc.get_traced_memory()[1] <= limit
    finally:
        tracemalloc.stop()


def test_an_unsolved_transposed_system_holds_its_own_iterate():
    A, b = skewed(systems.convection(12), complex), random_block(144, 2, complex)
    with pytest.raises(precondor.SolveError) as caught:
        precondor.Solver(A, preconditioner="jacobi", max_iterations=5).solve(b, transpose=True)
    for k, column in enumerate(caught.value.solution.columns):
        assert column.residual == pytest.approx(systems.residual(A.T, column.x, b[:, k]))


def test_null_vectors_count_only_where_they_hold():
    weights = np.linspace(1, 2, 64)
    A = sp.csr_array(sp.diags_array(weights) @ systems.neumann(8))
    solver, b = precondor.Solver(A, null_space=np.ones(64), raise_on_failure=False), systems.rhs(A.T)
    with pytest.warns(precondor.PrecondorWarning, match="singular"):
        assert systems.residual(A.T, solver.solve(b, transpose=True).x, b) <= 1e-8
    assert solver.solve(np.ones(64), transpose=True).status == "inconsistent"


def test_tolerances_hold_for_one_call():
    A, b = systems.convection(20), np.ones(400)
    solver = precondor.Solver(A, preconditioner="jacobi")
    usual, tight = check(solver, A, b, False), check(solver, A, b, True, rtol=1e-12)
    assert solver.solve(b, rtol=1e-3).iterations < usual.iterations < tight.iterations
    assert 1e-3 < np.linalg.norm(b - A @ solver.solve(b, atol=0.1).x) <= 0.1
    assert solver.solve(b).iterations == usual.iterations


@pytest.mark.parametrize("bad", [{"transpose": "T"}, {"transpose": None}, {"rtol": -1}, {"atol": "0"}], ids=str)
def test_bad_arguments_are_named(bad):
    with pytest.raises(precondor.InputError, match=next(iter(bad))):
        precondor.Solver(systems.poisson(3)).solve(np.ones(9), **bad)
