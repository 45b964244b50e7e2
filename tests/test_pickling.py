"""Solvers, solutions and errors travel between processes."""

import copy
import multiprocessing
import operator
import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from tests import systems
from tests.systems import assert_solves


def solver_and_sides():
    A = systems.convection(50)
    return A, precondor.Solver(A), [np.cos(k * np.arange(2500)) for k in range(3)]


@pytest.mark.parametrize("scale", [1, 1e-200, 1j])
@pytest.mark.parametrize("layout", [sp.csr_array, sp.coo_array])
@pytest.mark.parametrize("options", [{}, {"preconditioner": "amg_sa"}, {"candidates": ["ilu0", "lu"]}])
def test_a_copy_solves_the_latest_matrix_by_the_same_choice(options, layout, scale):
    A, b = layout(scale * systems.convection(50)), np.ones(2500)
    options = options | ({"candidates": iter(options["candidates"])} if "candidates" in options else {})
    solver = precondor.Solver(layout(scale * systems.convection(50, 0.1)), rtol=1e-10, **options)
    solver.update(A)
    original = solver.solve(b)
    for twin in (pickle.loads(pickle.dumps(solver)), copy.deepcopy(solver)):
        solution = twin.solve(b)
        assert_solves(A, solution, b, 1e-10)
        assert solution.preconditioner == original.preconditioner


def test_a_pickle_of_another_version_is_refused(monkeypatch):
    pickled = pickle.dumps(precondor.Solver(np.eye(2)))
    monkeypatch.setattr("precondor.api.solver.__version__", "99")
    with pytest.raises(precondor.InputError, match=f"pickled by Precondor {precondor.__version__}, and this is 99"):
        pickle.loads(pickled)


def test_multiprocessing_carries_results_and_errors():
    A, solver, sides = solver_and_sides()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for b, solution in zip(sides, pool.map(solver.solve, sides), strict=True):
            assert_solves(A, solution, b)
            assert solution.recommendation == solver.solve(b).recommendation and solution.seconds
        with pytest.raises(precondor.InputError, match="shape"):
            pool.apply(solver.solve, [np.ones(3)])
        with pytest.raises(precondor.SolveError, match="inconsistent") as failure:
            pool.apply(precondor.solve, [np.ones((2, 2)), [1, 2]])
    assert np.allclose(failure.value.solution.x.sum(), 1.5)


def test_joblib_whose_arrays_arrive_read_only():
    joblib = pytest.importorskip("joblib")
    A, solver, sides = solver_and_sides()
    solutions = joblib.Parallel(2, max_nbytes=100)(joblib.delayed(solver.solve)(b) for b in sides)
    for b, solution in zip(sides, solutions, strict=True):
        assert_solves(A, solution, b)


def test_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    A, solver, sides = solver_and_sides()
    with distributed.Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        shared = client.scatter(solver)
        solutions = client.gather([client.submit(operator.methodcaller("solve", b), shared) for b in sides])
    for b, solution in zip(sides, solutions, strict=True):
        assert_solves(A, solution, b)
