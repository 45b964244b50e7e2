"""The same hard systems through every way in. PETSc's ways are in `on_ranks.py`."""

import json
import warnings

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import precondor
from tests import hard
from tests.hard import Result

pytestmark = pytest.mark.filterwarnings("ignore:.*A is singular")
QUIET = {"raise_on_failure": False}


def result_of(solution):
    return Result(solution.x, solution.solved, solution.status)


def last_of_many(A, b):
    others = A @ np.random.default_rng(0).uniform(1, 2, (len(b), 8))
    return result_of(precondor.Solver(A, **QUIET).solve(np.c_[others, b]).columns[-1])


def one_more(A, b):
    solver = precondor.Solver(A, **QUIET)
    for _ in range(4):
        solver.solve(A @ np.cos(np.arange(len(b))))
    return result_of(solver.solve(b))


def updated(A, b):
    solver = precondor.Solver(A + sp.eye_array(len(b)), solves=1, **QUIET)
    solver.solve(b)
    solver.update(A)
    return result_of(solver.solve(b))


def transposed(A, b):
    return result_of(precondor.Solver(A.T, **QUIET).solve(b, transpose=True))


def imaginary(A, b):
    solution = precondor.solve(A, (2 + 1j) * b, **QUIET)
    return result_of(solution)._replace(x=solution.x / (2 + 1j))


def by_scipys_names(solve):
    """They have no status, so a system that is not solved must at least warn. One that floats warns too."""

    def way(A, b):
        with warnings.catch_warnings(record=True, action="always") as heard:
            try:
                x = solve(A, b)
            except RuntimeError:
                return Result(None, False)
        is_balanced = np.abs(b - A @ x).max() < 1e-12 * np.abs(b).max() and np.abs(x).max() < 1e3
        return Result(x, not heard or is_balanced)

    return way


def by_factorization(A, b):
    try:
        return Result(precondor.Factorization(A).solve(b), True)
    except precondor.SolveError as error:
        return result_of(error.solution)


def by_krylov(name):
    def way(A, b):
        x, info = getattr(precondor, name)(A, b)
        return Result(x, info == 0)

    return way


def by_tensors(A, b):
    torch, A = pytest.importorskip("torch"), A.tocoo()
    tensor = torch.sparse_coo_tensor(np.array(A.coords), A.data, A.shape, check_invariants=True)
    heard = []
    x = precondor.torch.solve(tensor, torch.from_numpy(b), on_solution=heard.append, **QUIET)
    precondor.torch.forget()
    return result_of(heard[0])._replace(x=x.numpy())


def on_a_device(A, b):
    pytest.importorskip("torch")
    return result_of(precondor.solve(A, b, device="cpu", **QUIET))


WAYS = {
    "solve": lambda A, b: result_of(precondor.solve(A, b, **QUIET)),
    "solve, asking the model": lambda A, b: result_of(precondor.solve(A, b, model="default", **QUIET)),
    "solve, loosely": lambda A, b: result_of(precondor.solve(A, b, rtol=1e-5, **QUIET)),
    "solve, complex b": imaginary,
    "solve, on a device": on_a_device,
    "Solver": lambda A, b: result_of(precondor.Solver(A, **QUIET).solve(b)),
    "Solver, many": last_of_many,
    "Solver, one more": one_more,
    "Solver, updated": updated,
    "Solver, transposed": transposed,
    "spsolve": by_scipys_names(precondor.spsolve),
    "splu": by_scipys_names(lambda A, b: precondor.splu(A).solve(b)),
    "Factorization": by_factorization,
    **{name: by_krylov(name) for name in ("gmres", "cg", "bicgstab")},
    "tensors": by_tensors,
}


@pytest.mark.parametrize("name", hard.NAMES)
@pytest.mark.parametrize("way", WAYS)
def test_in_the_library(way, name):
    A, b = hard.trap(name)[:2]
    is_loose = way in ("solve, loosely", "gmres", "cg", "bicgstab")
    hard.assert_right(name, WAYS[way](A, b), 1e-2 if is_loose else 1e-3)


@pytest.mark.parametrize("name", hard.NAMES)
def test_by_least_squares(name):
    """Where there is no solution, it fits what it can."""
    trap = hard.trap(name)
    solution = precondor.lstsq(trap.A, trap.b)
    if trap.x is None:
        assert solution.residual > 0.04 and np.abs(solution.x).max() < 1e4
    else:
        assert trap._replace(entrywise=0.0).error(solution.x) <= 1e-3


def test_by_the_command_and_the_service(service, tmp_path):
    from tests.running import matrix_market, precondor_command

    for k, name in enumerate(hard.NAMES):
        A, b = hard.trap(name)[:2]
        files = {"matrix": matrix_market(A), "rhs": matrix_market(b[:, None])}
        reply = service.client.post("/v1/solve", files=files).json()
        hard.assert_right(name, Result(np.array(reply["x"]), reply["solved"], reply["status"]))
        (tmp_path / f"{k:02}.mtx").write_bytes(files["matrix"])
        np.save(tmp_path / f"{k:02}_b.npy", b)
    lines = precondor_command("solve", "*.mtx", "--json", "-o", "answers", cwd=tmp_path).stdout.splitlines()
    for k, (name, reply) in enumerate(zip(hard.NAMES, map(json.loads, lines), strict=True)):
        written = [scipy.io.mmread(path).ravel() for path in tmp_path.glob(f"answers/{k:02}*")]
        hard.assert_right(name, Result(written[0] if written else None, bool(written), reply["status"]))
