"""What callers wrote against release 0.1.0 keeps working: the library, the command and the service.

Only public names are used. Later versions may add names, arguments, keys and statuses, so each check is for a subset.
"""

import contextlib
import csv
import gzip
import inspect
import io
import json
import os
import pickle
import re
import runpy
import signal
import socket
import subprocess
import sys
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from PIL import Image

import precondor
import precondor_stencil
from tests import systems
from tests.running import COMMAND, Service, matrix_market, wait_until, web_server
from tests.systems import assert_solves, residual

STORED = Path(__file__).parent / "release"
A, SPD = systems.convection(12), systems.poisson(12)
B, CONTENT = systems.rhs(A), matrix_market(A)
X = spla.spsolve(A, B)


def words(text):
    return text.split()


XABCLIB = words("none jacobi gauss_seidel ilu0_diagonal ilu0 ilut")
PRECONDITIONERS = XABCLIB + words("amg_rs amg_sa ilu_robust block_ilu0 schur lu lu_symmetric")
PAIRS = words("none+cg jacobi+cg ilu0+cg ilu0+bicgstab amg_sa+cg")
STATUSES = words(
    "converged inaccurate iteration_limit time_limit memory_limit stagnation breakdown setup_failed inconsistent "
    "abandoned stopped"
)
OPTIONS = {
    "rtol": 1e-8,
    "atol": 0.0,
    "preconditioner": "auto",
    "method": "auto",
    "candidates": "all",
    "restart": None,
    "max_iterations": None,
    "time_limit": None,
    "memory_limit": None,
    "policy": "time",
    "threads": None,
    "block_size": None,
    "near_null": None,
    "null_space": None,
    "settings": None,
    "model": None,
    "service": None,
    "token": None,
    "callback": None,
    "raise_on_failure": True,
}
TOKEN = "a-token-for-tests"


def assert_keys(record, keys):
    assert not set(words(keys)) - set(record)


def assert_advice(record):
    assert_keys(
        record, "preconditioner method ranking reasons forecasts confidence unfamiliar petsc_options model source"
    )
    assert record["ranking"][0] in (record["preconditioner"], f"{record['preconditioner']}+{record['method']}")
    assert "-ksp_type" in record["petsc_options"]
    for name in record["ranking"]:
        assert_keys(record["forecasts"][name], "setup_seconds iteration_seconds failure")


def assert_answer(record, status="converged"):
    assert_keys(record, "converged status message preconditioner method iterations residual scaled_residual")
    assert (record["converged"], record["status"]) == (status == "converged", status)
    assert_keys(record["attempts"][0], "candidate status iterations residual detail")
    if record["recommendation"] is not None:
        assert_advice(record["recommendation"])


def refusal(response):
    error = response.json()["error"]
    assert error["message"]
    return response.status_code, error["code"]


def command(*arguments, code=0):
    """What `python -m precondor_cli` prints. It runs in this process, since a new one takes seconds to start."""
    out, err, found = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["precondor", *map(str, arguments)]),
        mock.patch.dict(os.environ),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            runpy.run_module("precondor_cli", run_name="__main__")
        except SystemExit as end:
            found = end.code or 0
    assert found == code, err.getvalue()
    return out.getvalue()


def records(*arguments, code=0):
    return [json.loads(line) for line in command(*arguments, "--json", code=code).splitlines()]


def is_png(file):
    with Image.open(file) as picture:
        return picture.format == "PNG"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.mtx").write_bytes(CONTENT)
    np.save("b.npy", B)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A service with every flag of `serve` away from its default."""
    flags = (
        f"--host 127.0.0.1 --model paper --token {TOKEN} --workers 1 --queue 2 --max-upload-bytes 100000 "
        "--max-decompressed-bytes 200000 --max-rows 200 --max-solve-seconds 0 --max-solve-bytes 100000000 "
        "--max-stall-seconds 1"
    )
    with Service(tmp_path_factory.mktemp("guarded"), *words(flags)) as running:
        running.client.headers["Authorization"] = f"Bearer {TOKEN}"
        yield running


# The library


def test_the_public_names_are_exported():
    assert_keys(
        precondor.__all__,
        "Attempt InputError PrecondorWarning Recommendation Settings Solution SolveError Solver Status bicgstab cg "
        "gmres preconditioner read_matrix read_system recommend solve tune",
    )
    assert_keys(precondor_stencil.__all__, "Fit PhaseField assimilate simulate")
    assert re.match(r"\d+\.\d+\.\d+", precondor.__version__)


@pytest.mark.parametrize(
    ("function", "defaults"),
    [
        (precondor.solve, {"rtol": 1e-8, "atol": 0, "policy": "time", "raise_on_failure": True}),
        (precondor.Solver, {"solves": 100}),
        (precondor.recommend, {"candidates": "all", "solves": 1}),
        (precondor.tune, {"time_limit": 60, "rtol": 1e-8, "atol": 0}),
        (precondor.preconditioner, {"name": "auto", "method": "gmres"}),
        *((each, {"rtol": 1e-5, "atol": 0}) for each in (precondor.gmres, precondor.cg, precondor.bicgstab)),
        (precondor_stencil.assimilate, {"m": 0, "max_iterations": 1000, "memory_limit": 2**30}),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_defaults_stay(function, defaults):
    parameters = inspect.signature(function).parameters
    assert {name: parameters[name].default for name in defaults} == defaults


def test_a_solution_tells_its_story():
    solution = precondor.solve(A, B)
    assert isinstance(solution, precondor.Solution)
    assert_solves(A, solution, B)
    assert solution.status is precondor.Status.CONVERGED
    assert solution.residual == pytest.approx(residual(A, solution.x, B), abs=1e-14)
    assert solution.scaled_residual <= 1e-6
    assert isinstance(solution.message, str) and solution.columns == []
    assert len(solution.history) == solution.iterations + 1 and solution.history[0] == pytest.approx(1)
    assert isinstance(solution.recommendation, precondor.Recommendation)
    last = solution.attempts[-1]
    assert isinstance(last, precondor.Attempt) and isinstance(last.detail, str)
    assert last.candidate in (solution.preconditioner, f"{solution.preconditioner}+{solution.method}")
    assert last.status == "converged" and last.residual <= 1e-8
    assert sum(each.iterations for each in solution.attempts) == solution.iterations
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(solution)).x, solution.x)


def test_solve_takes_its_arguments_by_position_and_by_name():
    assert precondor.solve(A, B, X).iterations == 0
    assert precondor.solve(A=A, b=B, x0=X).iterations == 0
    assert_solves(A, precondor.solve(A, B, None, **OPTIONS), B)


@pytest.mark.parametrize(
    "convert", [sp.csr_matrix, sp.csc_array, sp.coo_array, sp.lil_matrix, sp.dia_array, sp.csr_array.toarray]
)
@pytest.mark.parametrize("dtype", [int, np.float32, complex])
def test_any_square_matrix_will_do(convert, dtype):
    solution = precondor.solve(convert(SPD.astype(dtype)), B.tolist())
    assert_solves(SPD, solution, B)
    assert solution.x.dtype == (complex if dtype is complex else float)


def test_several_right_hand_sides_have_columns():
    b = np.column_stack([B, np.ones(144)])
    solution = precondor.solve(A, b)
    assert solution.x.shape == b.shape
    assert solution.iterations == sum(column.iterations for column in solution.columns)
    for column, each in zip(solution.columns, b.T, strict=True):
        assert_solves(A, column, each)


@pytest.mark.parametrize("name", [*PRECONDITIONERS, *PAIRS, "jacobi+cbcg"])
def test_each_candidate_solves_by_name(name):
    matrix = {"schur": systems.saddle(6), "block_ilu0": systems.blocks(5, ((3, 1), (1, 2)))}.get(name, SPD)
    b, (first, _, method) = systems.rhs(matrix), name.partition("+")
    named = precondor.solve(matrix, b, preconditioner=first, method=method or "auto")
    assert named.recommendation is None
    for solution in named, precondor.solve(matrix, b, preconditioner=name):
        assert_solves(matrix, solution, b)
        assert (solution.preconditioner, solution.method) == (first, method or "gmres")
    assert precondor.recommend(matrix, [name]).ranking == [name]


@pytest.fixture(params=["solve", "Solver"])
def solve(request):
    """Both take the same options."""
    if request.param == "solve":
        return precondor.solve
    return lambda matrix, b, **options: precondor.Solver(matrix, **options).solve(b)


def test_tolerances_and_restart(solve):
    plain = {"preconditioner": "none"}
    assert 1e-6 < solve(A, B, rtol=1e-3, **plain).residual <= 1e-3
    assert 1e-5 < np.linalg.norm(B - A @ solve(A, B, rtol=0, atol=1e-2, **plain).x) <= 1e-2
    assert solve(SPD, B, restart=4, **plain).iterations > solve(SPD, B, restart=100, **plain).iterations


def test_the_choice_can_be_narrowed(solve):
    assert solve(A, B, candidates="xabclib").preconditioner in XABCLIB
    assert solve(A, B, candidates=["jacobi"]).preconditioner == "jacobi"
    assert solve(A, B, candidates="jacobi,none").preconditioner in ("jacobi", "none")
    for method in ("gmres", "cg", "bicgstab", "cbcg"):
        assert solve(SPD, B, method=method, candidates=["jacobi"]).method == method
    for model in ("default", "paper"):
        assert solve(A, B, model=model).recommendation.model == model
    assert solve(A, B, settings=precondor.Settings("gauss_seidel")).preconditioner == "gauss_seidel"


@pytest.mark.parametrize("policy", ["time", "accuracy", "memory", "stable"])
def test_policies(solve, policy):
    solution = solve(A, B, policy=policy, candidates=["ilu0"], threads=2, time_limit=300, memory_limit=1e9)
    assert_solves(A, solution, B, 1e-12 if policy == "accuracy" else 1e-8)


def test_what_the_caller_knows(solve):
    assert solve(SPD, B, block_size=2).recommendation.block_size == 2
    assert_solves(SPD, solve(SPD, B, preconditioner="amg_sa", near_null=np.ones((144, 1))), B)
    singular, b = systems.neumann(12), B - B.mean()
    solution = solve(singular, b, null_space=np.ones(144))
    assert_solves(singular, solution, b)
    assert abs(solution.x.mean()) < 1e-9


def test_the_callback_hears_each_step(solve):
    heard = []
    solution = solve(A, B, preconditioner="ilu0", callback=lambda step, size: heard.append((step, size)))
    assert [step for step, _ in heard] == list(range(1, solution.iterations + 1))
    assert heard[-1][1] <= 1e-8


@pytest.mark.parametrize(
    ("status", "matrix", "options"),
    [
        ("iteration_limit", A, {"preconditioner": "none", "max_iterations": 3}),
        ("time_limit", A, {"preconditioner": "none", "time_limit": 0}),
        ("memory_limit", A, {"preconditioner": "lu", "memory_limit": 100}),
        ("stagnation", sp.csr_array(np.roll(np.eye(100), 1, axis=0) - 0.999 * np.eye(100)), {"preconditioner": "none"}),
        ("setup_failed", systems.saddle(6), {"preconditioner": "jacobi"}),
        ("inconsistent", systems.neumann(8), {}),
        ("stopped", A, {"preconditioner": "none", "callback": lambda step, size: True}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_unsolved_system_raises_or_returns_its_status(solve, status, matrix, options):
    b = np.linspace(1, 2, matrix.shape[0])
    with pytest.raises(precondor.SolveError) as caught:
        solve(matrix, b, **options)
    for solution in caught.value.solution, solve(matrix, b, raise_on_failure=False, **options):
        assert (solution.converged, solution.status, solution.x.shape) == (False, status, b.shape)


def test_an_inaccurate_answer_warns():
    penalty = 1e30 * (np.arange(144) < 12)
    with pytest.warns(precondor.PrecondorWarning):
        solution = precondor.solve(A + sp.diags_array(penalty), 1 + penalty, candidates=["none"], max_iterations=5)
    assert (solution.converged, solution.status) == (True, "inaccurate")


@pytest.mark.parametrize("name", STATUSES)
def test_a_status_is_its_name_and_has_a_remedy(name):
    status = precondor.Status(name)
    assert status is precondor.Status[name.upper()]
    assert status == str(status) == status.value == name
    assert bool(status.remedy) == (name != "converged")


def test_errors_keep_their_bases():
    assert issubclass(precondor.InputError, ValueError)
    assert issubclass(precondor.SolveError, RuntimeError)
    assert issubclass(precondor.PrecondorWarning, UserWarning)
    for arguments, options in [((A, B[1:]), {}), ((A, B * np.nan), {}), ((A, B), {"preconditioner": "magic"})]:
        with pytest.raises(precondor.InputError) as caught:
            precondor.solve(*arguments, **options)
        assert caught.value.code == "bad_input"


ATTEMPT = {"candidate": "ilu0", "status": precondor.Status.STOPPED, "iterations": 3, "residual": 0.5, "detail": "why"}
ADVICE = {
    "ranking": ["ilu0+cg", "lu"],
    "reasons": ["because"],
    "model": "ours",
    "forecasts": {},
    "block_size": 3,
    "confidence": 0.75,
    "unfamiliar": True,
    "source": "service",
}
SOLUTION = {
    "x": X,
    "converged": False,
    "status": precondor.Status.STOPPED,
    "iterations": 3,
    "residual": 0.5,
    "scaled_residual": 0.25,
    "preconditioner": "ilu0",
    "method": "cg",
    "history": np.ones(4),
    "attempts": [precondor.Attempt(**ATTEMPT)],
    "recommendation": precondor.Recommendation(**ADVICE),
    "message": "It was stopped.",
    "columns": [],
}
FIT = {"m": 0.1, "misfit": 0.2, "converged": True, "message": "done", "initial": np.eye(2), "history": np.ones((1, 2))}


@pytest.mark.parametrize(
    ("kind", "fields", "defaults"),
    [
        (precondor.Attempt, ATTEMPT, [""]),
        (precondor.Solution, SOLUTION, [[]]),
        (precondor.Recommendation, ADVICE, [1, None, False, "local"]),
        (
            precondor.Settings,
            {"candidate": "ilut", "parameters": {"fill": 9}, "iterations": 7, "speedup": 1.5},
            ["auto", {}, None, None],
        ),
        (precondor_stencil.PhaseField, {"tau": 2.0, "epsilon": 3.0, "spacing": 4.0, "dt": 0.1}, [1, 1, 1, None]),
        (precondor_stencil.Fit, FIT, []),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_records_are_built_by_position_and_by_name(kind, fields, defaults):
    for made in kind(*fields.values()), kind(**fields):
        np.testing.assert_equal({name: getattr(made, name) for name in fields}, fields)
    needed = len(fields) - len(defaults)
    least = kind(*list(fields.values())[:needed])
    assert [getattr(least, name) for name in list(fields)[needed:]] == defaults


def test_a_solve_error_is_built_from_a_solution():
    solution = precondor.Solution(**SOLUTION)
    for error in precondor.SolveError(solution), precondor.SolveError(solution=solution):
        assert error.solution is solution
        assert solution.message in str(error) and str(solution.attempts[0]) in str(error)
        assert pickle.loads(pickle.dumps(error)).solution.attempts == solution.attempts


def test_a_solver_is_kept_and_updated():
    for solver in precondor.Solver(A), precondor.Solver(A, 5), precondor.Solver(A=A, solves=5, **OPTIONS):
        assert_solves(A, solver.solve(B), B)
        assert solver.solve(B, X).iterations == solver.solve(b=B, x0=X).iterations == 0
        solver.update(SPD)
        assert_solves(SPD, solver.solve(B), B)
        solver.update(A=2 * A)
        assert_solves(2 * A, solver.solve(B), B)


def test_a_recommendation():
    advice = precondor.recommend(SPD)
    assert {*XABCLIB, *PAIRS, "amg_rs", "amg_sa", "ilu_robust", "lu", "lu_symmetric"} <= set(advice.ranking)
    assert advice.ranking[0] in (advice.preconditioner, f"{advice.preconditioner}+{advice.method}")
    assert advice.reasons and all(isinstance(reason, str) for reason in advice.reasons)
    assert 0 <= advice.confidence <= 1 and isinstance(advice.unfamiliar, bool)
    assert (advice.block_size, advice.model, advice.source) == (1, "default", "local")
    assert "-ksp_type" in advice.petsc_options and "-pc_type" in advice.petsc_options
    for name in advice.ranking:
        forecast = advice.forecasts[name]
        setup, iteration, failure = forecast
        assert (setup, iteration, failure) == (forecast.setup_seconds, forecast.iteration_seconds, forecast.failure)
        assert setup >= 0 and iteration > 0 and 0 <= failure <= 1


def test_recommend_takes_its_arguments_by_position_and_by_name():
    advice = precondor.recommend(A, "xabclib", 50, "paper", None, None)
    assert (set(advice.ranking), advice.model, advice.confidence) == (set(XABCLIB), "paper", None)
    assert advice == precondor.recommend(A=A, candidates="xabclib", solves=50, model="paper", service=None, token=None)


def test_a_service_is_named_by_argument_or_environment(guarded, monkeypatch):
    found = [
        precondor.recommend(A, "all", 1, None, guarded.url, TOKEN),
        precondor.recommend(A, service=guarded.url, token=TOKEN),
        precondor.solve(A, B, service=guarded.url, token=TOKEN).recommendation,
        precondor.Solver(A, service=guarded.url, token=TOKEN).solve(B).recommendation,
    ]
    monkeypatch.setenv("PRECONDOR_SERVICE", guarded.url)
    monkeypatch.setenv("PRECONDOR_TOKEN", TOKEN)
    found.append(precondor.recommend(A))
    assert [(advice.source, advice.model) for advice in found] == [("service", "paper")] * 5


def test_a_failing_service_warns_and_the_local_model_answers():
    with web_server(lambda request: request.reply(500)) as url, pytest.warns(precondor.PrecondorWarning):
        assert precondor.recommend(A, service=url).source == "local"


@pytest.mark.parametrize(
    ("candidate", "ranges"),
    [
        ("ilu0", {"restart": (4, 220), "threads": (1, 2)}),
        ("jacobi+cbcg", {"basis": (1, 24)}),
        ("gauss_seidel", {"weight": (0.6, 1.95)}),
        ("ilut", {"fill": (2, 80), "threshold": (1e-8, 0.03)}),
        ("ilu_robust", {"fill_factor": (0.5, 12), "threshold": (1e-7, 0.03)}),
        ("amg_rs", {"strength": (0.05, 0.9), "sweeps": (1, 4)}),
        ("amg_sa", {"strength": (0, 0.8), "sweeps": (1, 4)}),
    ],
)
def test_settings_take_each_parameter_over_its_range(candidate, ranges):
    for end in (0, 1):
        parameters = {name: ends[end] for name, ends in ranges.items()}
        settings = precondor.Settings(candidate, parameters)
        assert settings.parameters == parameters
        solution = precondor.solve(SPD, B, settings=settings)
        assert_solves(SPD, solution, B)
        assert solution.attempts[0].candidate == candidate


def test_settings_are_saved_and_loaded(tmp_path):
    settings, first, second = precondor.Settings("ilut", {"fill": 9}, 7, 1.5), tmp_path / "1.json", tmp_path / "2.json"
    settings.save(str(first))
    settings.save(path=second)
    assert precondor.Settings.load(str(first)) == precondor.Settings.load(path=second) == settings
    for path in (first, str(second)):
        assert precondor.solve(A, B, settings=path).preconditioner == "ilut"


def test_tune_returns_settings_that_solve():
    options = {"rtol": 1e-6, "atol": 0.0, "memory_limit": 1e9, "threads": 1, "block_size": 1, "model": "default"}
    options |= {"candidates": ["ilu0"], "near_null": np.ones((144, 1)), "null_space": None, "time_limit": 0.3}
    for settings in precondor.tune(A, B, **options), precondor.tune(A=A, b=B, **options):
        assert isinstance(settings, precondor.Settings)
        assert settings.candidate in ("auto", "ilu0")
        assert_solves(A, precondor.solve(A, B, settings=settings), B)


def test_a_preconditioner_is_a_linear_operator():
    for M in precondor.preconditioner(SPD, "jacobi", "cg"), precondor.preconditioner(A=SPD, name="jacobi", method="cg"):
        assert isinstance(M, spla.LinearOperator)
        assert (M.name, M.shape, M.dtype) == ("jacobi", SPD.shape, float)
        np.testing.assert_allclose([M @ B, M.H @ B], [B / 4, B / 4])
    assert spla.gmres(A, B, M=precondor.preconditioner(A))[1] == 0
    assert precondor.preconditioner(A, candidates=["ilu0"], rtol=1e-6, block_size=1, model="paper").name == "ilu0"
    with pytest.raises(precondor.InputError):
        precondor.preconditioner(systems.saddle(6), "jacobi")


@pytest.mark.parametrize("name", ["gmres", "cg", "bicgstab"])
def test_scipys_signatures(name):
    method, identity, heard = getattr(precondor, name), sp.eye_array(144), []
    x, info = method(SPD, B)
    assert info == 0 and residual(SPD, x, B) <= 1e-5
    np.testing.assert_allclose(method(SPD, B, x, M=identity)[0], x, rtol=1e-12)
    own = {"restart": 10, "callback_type": "x"} if name == "gmres" else {}
    options = {"rtol": 1e-10, "atol": 0.0, "maxiter": 500, "M": identity, "callback": heard.append} | own
    x, info = method(A=spla.aslinearoperator(SPD), b=B, x0=np.ones(144), **options)
    assert info == 0 and residual(SPD, x, B) <= 1e-10
    assert heard[-1].shape == B.shape
    assert method(SPD, B, **options | {"maxiter": 2})[1] == 2


@pytest.mark.parametrize("kind", ["pr_norm", "legacy"])
def test_gmres_reports_residuals(kind):
    heard = []
    assert precondor.gmres(A, B, M=sp.eye_array(144), callback=heard.append, callback_type=kind)[1] == 0
    assert heard[-1] <= 1e-5 < heard[0]


def test_files_are_read_from_paths_and_streams(here):
    for matrix in map(precondor.read_matrix, ["a.mtx", Path("a.mtx"), io.BytesIO(gzip.compress(CONTENT))]):
        assert isinstance(matrix, sp.csr_array) and matrix.dtype == float
        assert (matrix != A).nnz == 0
    assert (precondor.read_matrix(path="a.mtx") != A).nnz == 0
    assert precondor.read_system("a.mtx")[1] is None
    scipy.io.savemat("system.mat", {"A": A, "b": B})
    matrix, b = precondor.read_system(path="system.mat")
    assert (matrix != A).nnz == 0
    np.testing.assert_array_equal(b, B)
    with pytest.raises(precondor.InputError):
        precondor.read_matrix("absent.mtx")


def test_a_phase_field_is_simulated_and_fitted():
    simulate, assimilate = precondor_stencil.simulate, precondor_stencil.assimilate
    field, times, reached, heard = precondor_stencil.PhaseField(), [1, 2, 4], [], []
    front = np.tile(0.5 - 0.5 * np.tanh(np.arange(-6, 6) / 8**0.5), (10, 1))
    observed, speed = simulate(field, front, 0.2, times), {"threads": 1, "blocking": (4, 8, 2)}
    assert observed.shape == (3, 10, 12)
    again = simulate(field=field, initial=front, m=0.2, times=times, callback=reached.append, **speed)
    np.testing.assert_allclose(again, observed, atol=1e-12)
    assert reached == pytest.approx(times)
    assert assimilate(field, observed, times).m == pytest.approx(0.2, abs=0.005)
    options = {"m": 0.1, "initial": front, "max_iterations": 3, "memory_limit": 1e6} | speed
    fit = assimilate(field=field, observed=observed, times=times, callback=lambda *each: heard.append(each), **options)
    assert isinstance(fit, precondor_stencil.Fit)
    assert fit.converged is False and fit.message and fit.initial.shape == front.shape
    np.testing.assert_allclose(heard, np.column_stack([[1, 2, 3], fit.history]))
    assert (fit.misfit, fit.m) == pytest.approx(tuple(fit.history[-1]))
    with pytest.raises(precondor.InputError):
        simulate(field, front, 0.7, times)


# The command

FLAGS = {
    "": "--version",
    "solve": "--rhs --output -o --preconditioner --method --candidates --rtol --atol --restart --max-iterations "
    "--time-limit --memory-limit --policy --threads --block-size --settings --model --service --token --json",
    "recommend": "--candidates --solves --model --service --token --petsc --json",
    "compare": "--rhs --output -o --candidates --rtol --time-limit --model --json",
    "tune": "--rhs --output -o --plot --time-limit --candidates --rtol --threads --block-size --model --json",
    "image": "--output -o --zoom",
    "serve": "--host --port --model --token --workers --queue --max-upload-bytes --max-decompressed-bytes --max-rows "
    "--max-solve-seconds --max-solve-bytes --max-stall-seconds",
    "download": "--group --kind --min-rows --max-rows --min-nonzeros --max-nonzeros --all --output -o --mirror "
    "--retries --list --json",
    "generate": "--output -o --count --first-seed --list",
    "label": "--output -o --candidates --families --workers --scheduler --time-limit --paper-limits",
    "train": "--output -o --from --paper --seed --steps",
    "evaluate": "--output -o --folds --model --paper --ablation --keep --seeds --seed --steps --json",
    "stencil simulate": "--output -o --m --steps --snapshots --size --tau --epsilon --spacing --dt --threads "
    "--blocking --json",
    "stencil assimilate": "--twin --output -o --start --size --noise --seed --tau --epsilon --spacing --dt "
    "--max-iterations --memory-limit --threads --blocking --json",
    "stencil model": "--size --steps --backward --threads --runs --output -o --json",
    "stencil tune": "--size --steps --backward --threads --time-limit --output -o --json",
}


@pytest.mark.parametrize("name", FLAGS)
def test_each_command_offers_its_flags(name):
    listed = re.findall(r"^  (-[\w-]+)(?:, (-[\w-]+))?", command(*words(name), "--help"), re.MULTILINE)
    assert_keys([flag for pair in listed for flag in pair], FLAGS[name])


def test_the_version_is_printed():
    assert command("--version") == f"precondor {precondor.__version__}\n"


@pytest.mark.parametrize(("name", "read"), [("x.mtx", scipy.io.mmread), ("x.npy", np.load), ("x.txt", np.loadtxt)])
def test_the_solve_command_writes_x(here, name, read):
    assert "a.mtx: converged" in command("solve", "a.mtx", "--rhs", "b.npy", "--output", name)
    assert residual(A, read(name).ravel(), B) <= 1e-8


def test_the_solve_commands_flags(here, guarded):
    flags = (
        "--preconditioner jacobi --method bicgstab --rtol 1e-3 --atol 0 --max-iterations 500 --time-limit 300 "
        "--memory-limit 1e9 --policy stable --threads 1 --block-size 2"
    )
    [named] = records("solve", "a.mtx", *words(flags))
    assert_answer(named)
    assert (named["file"], named["preconditioner"], named["method"]) == ("a.mtx", "jacobi", "bicgstab")
    assert 1e-8 < named["residual"] <= 1e-3
    [chosen] = records(*words("solve a.mtx --candidates xabclib --restart 10 --model paper"))
    assert_answer(chosen)
    assert chosen["preconditioner"] in XABCLIB and chosen["recommendation"]["model"] == "paper"
    [served] = records("solve", "a.mtx", "--service", guarded.url, "--token", TOKEN)
    assert served["recommendation"]["source"] == "service"


def test_a_batch_exits_with_its_worst_code(here):
    Path("in").mkdir()
    Path("in/a.mtx").write_bytes(CONTENT)
    Path("in/b.mtx").write_bytes(matrix_market(systems.saddle(6)))
    command("solve", "in", "-o", "answers", code=2)
    assert not list(Path("answers").iterdir())
    np.save("in/a_b.npy", A.sum(axis=1))
    np.save("in/b_b.npy", systems.saddle(6).sum(axis=1))
    command("solve", "in", "-o", "answers")
    np.testing.assert_allclose(scipy.io.mmread("answers/a_x.mtx"), 1, atol=1e-5)
    solved, unsolved = records("solve", "in/*.mtx", "--preconditioner", "jacobi", code=1)
    assert_answer(solved)
    assert_answer(unsolved, "setup_failed")
    bad, *rest = records("solve", "absent.mtx", "in", "--preconditioner", "jacobi", code=2)
    assert (bad["file"], bad["error"]["code"], len(rest)) == ("absent.mtx", "bad_input", 2)
    assert bad["error"]["message"]


@pytest.mark.parametrize("line", ["magic", "solve", "solve a.mtx --magic", "solve a.mtx --policy magic", "train a.mtx"])
def test_bad_usage_exits_with_two_and_prints_no_result(here, line):
    assert command(*words(line), code=2) == ""


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_an_interrupted_command_exits_with_130(tmp_path):
    def writer():
        assert child.poll() is None
        with contextlib.suppress(OSError):  # until the command has opened the other end
            return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)

    os.mkfifo(pipe := tmp_path / "a.mtx")
    # A job in a shell's background inherits an ignored SIGINT.
    with subprocess.Popen(
        [*COMMAND, "solve", pipe], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as child:
        try:
            with os.fdopen(wait_until(writer), "wb"):
                child.send_signal(signal.SIGINT)
            assert child.wait(60) == 130
        finally:
            child.kill()


def test_the_recommend_command(here, guarded):
    [advice] = records(*words("recommend a.mtx --candidates ilu0,jacobi --solves 10 --model paper"))
    assert_advice(advice)
    assert (advice["file"], advice["model"], set(advice["ranking"])) == ("a.mtx", "paper", {"ilu0", "jacobi"})
    assert records("recommend", "a.mtx", "--service", guarded.url, "--token", TOKEN)[0]["source"] == "service"
    local = precondor.recommend(A)
    assert command("recommend", "a.mtx", "--petsc") == f"{local.petsc_options}\n"
    assert local.preconditioner in command("recommend", "a.mtx")


def test_the_compare_command(here):
    flags = "--rhs b.npy --candidates ilu0,jacobi --rtol 1e-4 --time-limit 60 --model paper"
    rows = records("compare", "a.mtx", *words(flags))
    assert {row["candidate"] for row in rows} == {"ilu0", "jacobi"}
    assert sum(row["recommended"] for row in rows) == 1
    for row in rows:
        assert_keys(row, "candidate recommended seconds status converged iterations residual")
    assert rows[0]["converged"] and 1e-8 < rows[0]["residual"] <= 1e-4
    assert is_png("a_compare.png")
    assert "time_limit" in command(*words("compare a.mtx --candidates none --time-limit 0 -o race.svg"), code=1)
    assert "<svg" in Path("race.svg").read_text()


def test_the_tune_command(here):
    flags = "--rhs b.npy --time-limit 1 --candidates gauss_seidel --rtol 1e-6 --threads 1 --block-size 1 --model paper"
    [found] = records("tune", "a.mtx", "--plot", "search.png", *words(flags))
    assert_keys(found, "file candidate parameters iterations speedup measurements")
    assert precondor.Settings.load("a_settings.json").candidate == found["candidate"]
    assert is_png("search.png")
    command(*words("tune a.mtx --time-limit 0.3 --candidates lu -o ours.json"))
    assert_answer(records("solve", "a.mtx", "--settings", "ours.json")[0])


def test_the_image_command(here):
    assert command("image", "a.mtx").strip() == "a.png"
    command("image", "a.mtx", "--zoom", 2, "-o", "large.png")
    with Image.open("a.png") as small, Image.open("large.png") as large:
        assert (small.size, large.size) == ((64, 64), (128, 128))


def test_the_generate_command(here):
    assert_keys(
        words(command("generate", "--list")),
        "diffusion pressure convection time_step helmholtz reaction reservoir staggered_flow scalar_elements "
        "mass_and_stiffness elasticity graph_laplacian markov_chain circuit power_flow schroedinger fourth_order "
        "semiconductor transport_elements plate mixed_flow maxwell adjacency descriptor_system frame kkt "
        "normal_equations optimal_control flowsheet economy banded scattered",
    )
    command(*words("generate adjacency --count 2 --first-seed 3 -o made"))
    made = sorted(Path("made/generated_adjacency").glob("*.npz"))
    assert [path.name for path in made] == ["003.npz", "004.npz"]
    assert precondor.read_matrix(made[0]).nnz


def test_the_download_command(here):
    index = "2\n01-Jan-2025 00:00:00\n" + "".join(
        f"Test,{name},144,144,672,1,0,0,0,0,0,circuit problem\n" for name in ("a", "absent")
    )
    with tarfile.open("bundle.tar.gz", "w:gz") as bundle:
        bundle.add("a.mtx", "a/a.mtx")
    served = {"ssstats.csv": index.encode(), "a.tar.gz": Path("bundle.tar.gz").read_bytes()}

    def answer(request):
        body = served.get(request.path.rpartition("/")[2], b"")
        request.reply(200 if body else 404, body)

    filters = "--group Test --kind circuit --min-rows 100 --max-rows 200 --min-nonzeros 600 --max-nonzeros 700"
    with web_server(answer) as url:
        assert words(command("download", "Test/ab*", "--mirror", url, "--list", *words(filters))) == ["Test/absent"]
        good, bad = records("download", "--all", "--mirror", url, "--retries", 0, "-o", "got", code=1)
    assert (good["matrix"], Path(good["file"])) == ("Test/a", Path("got/Test/a.tar.gz"))
    assert (precondor.read_matrix(good["file"]) != A).nnz == 0
    assert (bad["matrix"], bad["error"]["code"]) == ("Test/absent", "download_failed") and bad["error"]["message"]


def test_the_evaluate_command(here):
    with (STORED / "labels.csv").open(newline="") as file:
        matrices = {row["matrix"] for row in csv.DictReader(file)}
    rows = records("evaluate", STORED / "labels.csv", STORED / "systems", "--model", "default", "-o", "scores")
    for row in rows:
        assert_keys(row, "protocol contest group picker right within_quarter converges slowdown candidates confusion")
    assert max(row["tested"] for row in rows if row["picker"] == "default") == len(matrices)
    assert is_png("scores/plots.png") and "default" in Path("scores/report.md").read_text()


def test_the_stencil_commands_simulate_and_fit(here):
    shared = words("--size 12 --tau 2 --epsilon 0.8 --spacing 1.25 --dt 0.5 --threads 1 --blocking 4 8 2")
    [run] = records(*words("stencil simulate --m 0.1 --steps 12 --snapshots 3"), *shared)
    with np.load("fields.npz") as file:
        assert (file["fields"].shape, file["times"].tolist(), file["m"]) == ((3, 12, 12), [2, 4, 6], 0.1)
        assert (run["steps"], run["dt"], run["time"]) == (12, 0.5, 6)
        assert run["mean"] == pytest.approx(file["fields"][-1].mean())
    twin = words("--twin 0.2 --start 0.1 --noise 0.001 --seed 1 --max-iterations 2 --memory-limit 1e6")
    [fit] = records("stencil", "assimilate", *twin, *shared, code=1)
    assert_keys(fit, "m misfit message")
    assert (fit["converged"], fit["iterations"], fit["true_m"]) == (False, 2, 0.2)
    with np.load("fit.npz") as file:
        assert file["m"] == fit["m"]
    assert is_png("fields.png") and is_png("fit.png")


def test_the_stencil_commands_model_and_tune(here):
    *rows, last = records(*words("stencil model --size 32 --steps 2 --threads 1 --runs 2 --backward -o model.png"))
    assert rows
    for row in rows:
        assert_keys(row, "threads blocking lower upper refined triad measured")
    [tuned] = records(*words("stencil tune --size 32 --steps 2 --threads 1 --time-limit 0.05"))
    assert tuned["seconds"] > 0 and tuned["naive_seconds"] > 0
    for setting in last["best"], last["published_best"], tuned, tuned["start"]:
        assert (setting["threads"], len(setting["blocking"])) == (1, 3)
    assert is_png("model.png") and is_png("stencil_tune.png")


# The service


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/v1/recommend", {"files": {"matrix": ("a.mtx", CONTENT)}}),
        ("/v1/recommend", {"content": gzip.compress(CONTENT)}),
        ("/v1/recommend/descriptor", {"json": json.loads((STORED / "descriptors/convection.json").read_text())}),
    ],
    ids=["form", "body", "descriptor"],
)
def test_the_service_recommends(service, route, body):
    advice = service.client.post(route, **body).json()
    assert_advice(advice)
    assert (advice["source"], advice["model"]) == ("service", "default")
    narrowed = service.client.post(f"{route}?candidates=jacobi,ilu0+bicgstab&solves=100", **body).json()
    assert set(narrowed["ranking"]) == {"jacobi", "ilu0+bicgstab"}
    assert refusal(service.client.post(f"{route}?solves=0", **body)) == (422, "bad_input")


def test_the_service_solves(service):
    answer = service.client.post("/v1/solve?candidates=xabclib", content=CONTENT).json()
    assert_answer(answer)
    assert answer["x"] is None and answer["made_up_rhs"]
    assert answer["x_imag"] is None and len(answer["history"]) == answer["iterations"] + 1
    assert answer["preconditioner"] in XABCLIB
    b = (1 + 2j) * np.column_stack([B, np.ones(144)])
    files = {"matrix": CONTENT, "rhs": matrix_market(b)}
    answer = service.client.post("/v1/solve?preconditioner=jacobi&rtol=1e-3", files=files).json()
    assert_answer(answer)
    assert answer["preconditioner"] == "jacobi"
    assert 1e-8 < residual(A, np.array(answer["x"]) + 1j * np.array(answer["x_imag"]), b) <= 1e-3
    response = service.client.post("/v1/solve?preconditioner=jacobi", content=matrix_market(systems.saddle(6)))
    assert response.status_code == 200
    assert_answer(response.json(), "setup_failed")


@pytest.mark.parametrize(("query", "side"), [("", 64), ("?view=features", 64), ("?view=pattern", 144)])
def test_the_service_draws(service, query, side):
    response = service.client.post(f"/v1/image{query}", files={"matrix": CONTENT})
    assert response.headers["content-type"] == "image/png"
    assert Image.open(io.BytesIO(response.content)).size == (side, side)


def test_the_service_describes_itself(service):
    get = service.client.get
    model = get("/v1/model").json()
    assert_keys(model, "descriptor_version training")
    assert (model["name"], model["kind"]) == ("default", "forecaster")
    assert {*PRECONDITIONERS, *PAIRS} <= set(model["candidates"])
    assert get("/healthz").json()["status"] == "ok"
    assert get("/").headers["content-type"].startswith("text/html")
    assert precondor.read_matrix(io.BytesIO(get("/example.mtx").content)).nnz
    assert_keys(
        get("/openapi.json").json()["paths"],
        "/v1/recommend /v1/recommend/descriptor /v1/solve /v1/image /v1/model /healthz /metrics",
    )
    figures = get("/metrics").text
    assert_keys(
        re.findall(r"^\w+", figures, re.MULTILINE),
        "precondor_requests_total precondor_request_seconds_bucket precondor_jobs",
    )
    counted = next(line for line in figures.splitlines() if line.startswith("precondor_requests_total"))
    assert_keys(re.findall(r'(\w+)="', counted), "route method status")
    logged = next(line for line in service.log.read_text().splitlines() if '"request"' in line)
    assert_keys(json.loads(logged), "time event method route status seconds")


def test_refusals_have_one_shape(service):
    post = service.client.post
    assert refusal(post("/v1/solve", content=b"not a matrix")) == (422, "bad_input")
    assert refusal(post("/v1/solve?preconditioner=magic", content=CONTENT)) == (422, "bad_input")
    assert refusal(post("/v1/recommend/descriptor", json={})) == (422, "bad_input")
    assert refusal(post("/v1/magic")) == (404, "not_found")


def test_the_token_guards_the_api_and_not_the_health_check(guarded):
    wrong = {"Authorization": "Bearer wrong"}
    for route in ("/v1/model", "/metrics"):
        assert guarded.client.get(route).status_code == 200
        assert refusal(guarded.client.get(route, headers=wrong)) == (401, "unauthorized")
    assert guarded.client.get("/healthz", headers=wrong).status_code == 200


def test_the_limits_of_serve_hold(guarded):
    banner, _, rest = CONTENT.partition(b"\n")
    padded = banner + b"\n" + b"% padding\n" * 30_000 + rest
    for content in padded[:110_000], gzip.compress(padded), matrix_market(systems.line(201)):
        assert refusal(guarded.client.post("/v1/recommend", content=content)) == (413, "too_large")
    assert guarded.client.post("/v1/solve?preconditioner=none", content=CONTENT).json()["status"] == "time_limit"
    head = f"POST /v1/solve HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 9\r\n\r\n"
    with socket.create_connection(("127.0.0.1", guarded.port), timeout=20) as stalled:
        stalled.sendall(head.encode())
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")
