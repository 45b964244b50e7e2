"""Solvers, solutions and errors travel between processes."""

import copy
import http.server
import logging
import multiprocessing
import operator
import pickle
import threading

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from precondor.core.options import Options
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


@pytest.fixture
def refusing_service(monkeypatch):
    """Its address, and the Authorization header of each request."""
    heard = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(self.headers["Authorization"])
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(401)

    monkeypatch.setattr("precondor.advisor.client._warned", set())
    monkeypatch.setattr("precondor.advisor.client._DEADLINE_SECONDS", 60)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", heard
        server.shutdown()


@pytest.mark.parametrize(
    ("login", "token", "sent"),
    [("", "sesame", ["Bearer sesame"]), ("ali:sesame@", None, ["Basic YWxpOnNlc2FtZQ=="]), ("", "sesame\nx", [])],
)
def test_no_secret_stands_in_a_pickle_a_repr_or_a_log(login, token, sent, refusing_service, caplog):
    (address, heard), _ = refusing_service, caplog.set_level(logging.DEBUG)
    options = {"service": f"http://{login}{address}", "token": token, "raise_on_failure": False}
    with pytest.warns(precondor.PrecondorWarning) as warned:
        solver = precondor.Solver(np.ones((2, 2)), **options)
    solution = solver.solve([1, 2])
    assert heard == sent
    for each in (solver, solution, precondor.SolveError(solution), Options(**options), Options(**options).advisor):
        assert b"sesame" not in pickle.dumps(each) and "sesame" not in repr(each)
    assert "sesame" not in caplog.text + str(warned[0].message)


@pytest.mark.filterwarnings("ignore::precondor.PrecondorWarning")
def test_a_copy_keeps_the_token_and_a_pickle_takes_the_environments(refusing_service, monkeypatch):
    address, heard = refusing_service
    monkeypatch.setenv("PRECONDOR_TOKEN", "the-workers")
    solver = precondor.Solver(np.eye(2), service=f"http://{address}", token="sesame")
    for twin in (copy.deepcopy(solver), pickle.loads(pickle.dumps(solver))):
        twin.update(np.tri(2))
    assert heard == ["Bearer sesame", "Bearer sesame", "Bearer the-workers"]
