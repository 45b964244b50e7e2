"""A solver that lives inside someone else's program."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from tests import systems
from tests.systems import assert_solves, residual, rhs


def reused(solution):
    return "reused" in solution.attempts[0].detail


def test_a_solver_sets_up_once_on_its_own_copy(monkeypatch):
    from precondor.preconditioners import ilut

    built, factorise = [], ilut.factorise
    monkeypatch.setattr(ilut, "factorise", lambda *arguments: built.append(1) or factorise(*arguments))
    A = systems.convection(20)
    solver, original = precondor.Solver(A, preconditioner="ilut"), A.copy()
    A.data[:] = 1
    for seed in range(3):
        assert_solves(original, solver.solve(rhs(original, seed)), rhs(original, seed))
    assert len(built) == 1
    assert_solves(original, solver.solve(1j * np.ones(400)), 1j * np.ones(400))


@pytest.mark.parametrize("name", ["auto", "amg_sa+cg", "lu_symmetric", "ilut"])
def test_update_never_solves_a_stale_matrix(name):
    P, random = systems.poisson(40), np.random.default_rng(0)
    solver = precondor.Solver(sp.eye_array(1600) + P, preconditioner=name, model="default")
    for k in range(30):
        A, b = sp.csr_array(sp.eye_array(1600) + (1 + 0.01 * k) * P), random.normal(size=1600)
        if k >= 15:
            switch = sp.diags_array(np.where(np.arange(1600) == 50, 1e3, 1))
            A = sp.csr_array(switch @ A @ switch if "cg" in name else switch @ switch @ A)
        solver.update(A)
        assert_solves(A, solver.solve(b), b)


def test_update_reuses_while_that_pays_and_then_rebuilds():
    A = systems.convection(50)
    solver, story = precondor.Solver(A, preconditioner="lu"), []
    solver.solve(rhs(A))
    for k in range(1, 23):
        solver.update(changed := A + 0.004 * k * sp.eye_array(2500))
        story.append(reused(solver.solve(rhs(changed, k))))
    assert story[0] and not all(story) and sum(story) > 12
    solver.update(unrelated := systems.scattered(2500, 0, 0.0005))
    assert [each.status for each in solver.solve(rhs(unrelated)).attempts] == ["abandoned", "converged"]


def test_update_chooses_again_when_the_kind_of_matrix_changes():
    solver, b = precondor.Solver(systems.poisson(40), model="default"), np.ones(1600)
    for A in (systems.convection(40), systems.hermitian(40), systems.poisson(40)[::-1]):
        solver.update(A)
        assert_solves(A, solver.solve(b), b)
    with pytest.raises(precondor.InputError, match="1,600"):
        solver.update(systems.poisson(4))
    assert_solves(A, solver.solve(b), b)


def test_many_solves_shift_the_choice_to_a_dearer_set_up():
    once, often = (precondor.recommend(systems.poisson(100), solves=solves) for solves in (1, 10_000))
    assert often.forecasts[often.ranking[0]].setup_seconds > once.forecasts[once.ranking[0]].setup_seconds


@pytest.mark.parametrize("name", ["none", "ilu0", "jacobi+cg", "ilu0+bicgstab", "amg_sa"])
def test_a_team_repeats_its_answer_and_agrees_with_one_thread(name):
    A = systems.poisson3d(42) + sp.eye_array(42**3)
    one, two, again = (precondor.solve(A, rhs(A), preconditioner=name, threads=threads) for threads in (1, 2, 2))
    assert_solves(A, two, rhs(A))
    assert np.array_equal(two.x, again.x)
    assert abs(one.iterations - two.iterations) <= 1


def solved_residual(seed):
    A = systems.poisson3d(40) + sp.eye_array(64_000)
    return residual(A, precondor.solve(A, rhs(A, seed), threads=2).x, rhs(A, seed))


def test_solves_run_from_several_threads_and_after_a_fork():
    alone = [solved_residual(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(solved_residual, range(4))) == alone
    with multiprocessing.get_context("fork").Pool(2) as children:
        assert children.map_async(solved_residual, range(4)).get(120) == alone
    assert max(alone) <= 1e-8
