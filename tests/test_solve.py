"""The one call: its statuses, options, and the arrays that it takes."""

import pickle
import re
import signal
import subprocess
import sys
import time
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import precondor
from precondor import InputError, Status
from precondor.advisor.forecast import Forecast
from precondor.core.cost_estimates import cost_estimates
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import CANDIDATES
from tests import systems
from tests.systems import assert_solves, residual, rhs

A40, ONES = systems.poisson(40), np.ones(1600)
SHIFT = sp.csr_array(np.roll(np.eye(100), 1, axis=0))
BORDER = sp.eye_array(10, 1600, k=7)
HARD = {
    "indefinite": systems.poisson(60) - sp.eye_array(3600),
    "three dimensions": systems.poisson3d(24),
    "saddle point": systems.saddle(40),
    "voltage sources": sp.block_array([[A40, BORDER.T], [BORDER, None]]),
    "zero scalar pivots": systems.blocks(30),
    "waves": systems.poisson(70) - (0.4 + 0.004j) * sp.eye_array(4900),
    "cyclic shift": SHIFT,
    "strong convection": systems.convection(50, 8.0),
    "expander": systems.scattered(5000, 0, 1e-3),
}


def unraised(A, b, **options):
    return precondor.solve(A, b, raise_on_failure=False, **options)


@pytest.mark.parametrize("model", [None, "default"])  # a model that is named is asked about small systems too
@pytest.mark.parametrize("name", HARD)
def test_the_bare_call_solves_hard_systems(name, model):
    A = HARD[name]
    b = np.random.default_rng(1).normal(size=A.shape[0])
    solution = precondor.solve(A, b, model=model)
    assert_solves(A, solution, b)
    assert solution.residual == pytest.approx(residual(A, solution.x, b), rel=0.05, abs=1e-14)
    assert len(solution.history) == solution.iterations + 1 == 1 + sum(each.iterations for each in solution.attempts)


@pytest.mark.parametrize(
    ("status", "A", "options"),
    [
        (Status.ITERATION_LIMIT, A40, {"preconditioner": "none", "max_iterations": 7}),
        (Status.TIME_LIMIT, A40, {"time_limit": 0}),
        (Status.MEMORY_LIMIT, A40, {"memory_limit": 1000}),
        (Status.STAGNATION, SHIFT, {"preconditioner": "none"}),
        (Status.BREAKDOWN, SHIFT, {"preconditioner": "none+bicgstab"}),
        (Status.BREAKDOWN, sp.csr_array(SHIFT + SHIFT.T + 0.0), {"preconditioner": "none+cg"}),
        (Status.SETUP_FAILED, SHIFT, {"preconditioner": "ilu0"}),
        (Status.SETUP_FAILED, systems.convection(10), {"preconditioner": "jacobi", "method": "cg"}),
        (Status.STOPPED, A40, {"preconditioner": "none", "callback": lambda step, _: step == 3}),
    ],
)
def test_each_way_of_failing_has_its_status_and_remedy(status, A, options):
    b = np.eye(1, A.shape[0])[0]
    with pytest.raises(precondor.SolveError) as caught:
        precondor.solve(A, b, **options)
    solution = pickle.loads(pickle.dumps(caught.value)).solution
    assert (solution.status, solution.converged) == (status, False)
    assert status.remedy and status.remedy in str(caught.value)
    assert solution.iterations <= 30
    assert solution.residual == pytest.approx(residual(A, solution.x, b))


@pytest.mark.parametrize("method", ["gmres", "cg", "bicgstab"])
def test_iterations_count_steps_for_every_method(method):
    heard = []
    solution = unraised(
        A40, ONES, preconditioner="jacobi", method=method, max_iterations=41, callback=lambda *a: heard.append(a)
    )
    assert [step for step, _ in heard] == list(range(1, 42))
    assert solution.iterations == 41


@pytest.mark.parametrize("name", ["auto", "none", "jacobi+cg", "ilu0+bicgstab", "amg_sa", "lu"])
def test_trivial_systems(name):
    assert not precondor.solve(A40, 0 * ONES, ONES, preconditioner=name).x.any()
    assert precondor.solve(A40, A40 @ ONES, ONES, preconditioner=name).iterations == 0
    for n in (1, 2, 5):
        solution = precondor.solve(2 * sp.eye_array(n), np.ones(n), preconditioner=name)
        np.testing.assert_allclose(solution.x, 0.5)
        assert solution.iterations == 1


@pytest.mark.parametrize("name", ["auto", "jacobi", "ilu0_diagonal", "ilut", "amg_sa", "ilu_robust"])
@pytest.mark.parametrize("unit", [1e-200, 1e-20, 1e200])
def test_units_change_neither_the_choice_nor_the_answer(name, unit):
    A = systems.convection(40)
    plain, scaled = (precondor.solve(A * u, ONES * u, preconditioner=name, model="default") for u in (1, unit))
    assert (scaled.preconditioner, scaled.method) == (plain.preconditioner, plain.method)
    assert abs(scaled.iterations - plain.iterations) <= 1
    np.testing.assert_allclose(scaled.x, plain.x, rtol=1e-6)


def test_an_answer_beyond_double_precision_is_no_success():
    for big, small in ((1e300, 1e-300), (1e-300, 1e300)):
        assert "range of double precision" in unraised(small * systems.poisson(4), np.full(16, big)).message


@pytest.mark.parametrize("candidates", ["all", "xabclib", ["jacobi+cg"], ["ilu0+bicgstab"]])
def test_penalty_rows_do_not_hide_a_wrong_answer(candidates):
    penalty = np.r_[np.full(40, 1e12), np.zeros(1560)]
    A, b = sp.csr_array(A40 + sp.diags_array(penalty)), ONES + penalty
    solution = precondor.solve(A, b, candidates=candidates, model="default")
    np.testing.assert_allclose(solution.x, spla.spsolve(A, b), rtol=1e-4)
    assert solution.scaled_residual <= 1e-6
    with pytest.warns(precondor.PrecondorWarning, match="rows scaled"):
        short = precondor.solve(A, b, candidates=["none"], max_iterations=5)
    assert (short.converged, short.status) == (True, "inaccurate")


def test_a_slow_candidate_is_abandoned_for_the_next():
    from precondor.advisor.forecast import Forecast
    from precondor.backends.native.backend import Native
    from precondor.core.columns import solve_column
    from precondor.core.driver import Driver
    from precondor.core.options import Options
    from precondor.cost.budget import Budget
    from precondor.matrix.canonical import as_matrix

    forecasts = {"ilu0": Forecast(0, 1e-4, 0), "none": Forecast(0, 1e-3, 0), "lu_symmetric": Forecast(0.03, 1e-3, 0)}
    bad_advice = precondor.Recommendation(list(forecasts), [], "test", forecasts)
    A = sp.csr_array(HARD["indefinite"])
    solution = solve_column(Driver(Native(as_matrix(A), Options()), 1, bad_advice), np.ones(3600), None, Budget())
    assert_solves(A, solution, np.ones(3600))
    assert solution.attempts[0].status == "abandoned"
    assert solution.attempts[-1].candidate == "lu_symmetric"
    assert solution.iterations < 400


def test_a_tolerance_below_rounding_says_so_and_keeps_the_answer():
    solution = precondor.solve(A40, ONES, rtol=1e-20)
    assert (solution.status, solution.solved, solution.converged) == ("rounding_limit", True, False)
    assert "as small as double precision allows" in solution.message
    assert residual(A40, solution.x, ONES) < 1e-11


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok", "dense", "old"])
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.complex64])
def test_every_format_and_type(layout, dtype):
    A = systems.poisson(6).astype(dtype)
    given = (
        {"dense": A.toarray(), "old": sp.csr_matrix(A)}.get(layout)
        if layout in ("dense", "old")
        else A.asformat(layout)
    )
    for b in (list(range(36)), np.ones(36, np.float32), 1j * np.ones(72)[::2]):
        assert_solves(A.astype(complex), precondor.solve(given, b, rtol=1e-12), np.array(b), 1e-12)


def test_the_callers_arrays_are_never_changed():
    parts = np.array([-1.0, 1, 1, 2, -1]), np.array([1, 0, 0, 1, 0], np.int64), np.array([0, 3, 5], np.int64)
    A, b, x0 = sp.csr_array(parts, shape=(2, 2)), np.ones(2), np.zeros(2)
    for array in (A.data, A.indices, A.indptr, b, x0):
        array.flags.writeable = False
    np.testing.assert_allclose(precondor.solve(A, b, x0).x, [1, 1])
    tidy = systems.poisson(20)
    before = tidy.copy()
    for name in ("ilu0", "amg_rs", "amg_sa", "lu", "ilu_robust"):
        precondor.solve(tidy, np.ones(400), preconditioner=name)
    assert all(np.array_equal(getattr(tidy, part), getattr(before, part)) for part in ("data", "indices", "indptr"))
    assert A.nnz == 5


def test_x_is_shaped_like_b_with_a_status_for_each_column():
    assert precondor.solve(A40, ONES[:, None]).x.shape == (1600, 1)
    A, B = systems.neumann(12), np.random.default_rng(0).normal(size=(144, 3))
    B[:, 0] -= B[:, 0].mean()
    B[:, 2] = 0
    solution = unraised(A, B)
    assert [column.status for column in solution.columns] == ["converged", "inconsistent", "converged"]
    assert (solution.x.shape, solution.converged) == ((144, 3), False)
    assert solution.message.startswith("Column 1")
    assert residual(A, solution.x[:, 0], B[:, 0]) <= 1e-8


def with_entry(value):
    A = A40.copy()
    A[3, 4] = value
    return A


@pytest.mark.parametrize(
    ("A", "b", "options", "cause"),
    [
        (with_entry(np.nan), ONES, {}, r"A\[3, 4\] is nan"),
        (with_entry(np.inf), ONES, {}, r"A\[3, 4\] is inf"),
        (A40, np.r_[ONES[1:], np.nan], {}, r"b\[1599\]"),
        (A40, ONES[1:], {}, "shape"),
        (A40[1:], ONES, {}, "square"),
        (A40, ONES, {"x0": np.ones((1600, 2))}, "x0 has shape"),
        (spla.aslinearoperator(A40), ONES, {}, "operator"),
        (A40, ["a"] * 1600, {}, "numbers"),
        (A40, ONES, {"rtol": -1}, "rtol"),
        (A40, ONES, {"rtol": np.nan}, "rtol"),
        (A40, ONES, {"restart": 2.5}, "restart"),
        (A40, ONES, {"preconditioner": "ilu"}, "Unknown preconditioner"),
        (A40, ONES, {"preconditioner": "ilut+cg"}, "symmetric preconditioner"),
        (A40, ONES, {"candidates": []}, "at least one"),
        (A40, ONES, {"policy": "fast"}, "Unknown policy"),
        (A40, ONES, {"block_size": 3}, "does not divide"),
        (A40, ONES, {"null_space": ONES}, "not a null vector"),
        (A40, ONES, {"model": "absent"}, "not a model folder"),
    ],
)
def test_bad_input_says_where(A, b, options, cause):
    with pytest.raises(InputError, match=cause):
        precondor.solve(A, b, **options)


@pytest.mark.parametrize(("part", "value"), [("indices", 10**6), ("indices", -1), ("indptr", 10**6)])
def test_corrupt_indices_are_refused(part, value):
    A = A40.copy()
    getattr(A, part)[5] = value
    with pytest.raises(InputError, match="corrupt"):
        precondor.solve(A, ONES)


def peak_memory(A, **options):
    b = rhs(A)
    unraised(A, b, **options)
    tracemalloc.start()
    solution = unraised(A, b, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, solution


@pytest.mark.parametrize("name", ["auto", "none", "ilu0", "ilut", "amg_sa", "amg_rs", "ilu_robust", "lu_symmetric"])
@pytest.mark.parametrize("limit", [3e6, 8e6, 2e7])
def test_memory_limit_holds(name, limit):
    peak, solution = peak_memory(systems.convection(110), preconditioner=name, memory_limit=limit)
    assert peak <= limit
    assert solution.status in (("converged",) if name == "auto" else ("converged", "memory_limit"))


@pytest.mark.parametrize("name", ["auto", "jacobi+cg", "ilu0", "amg_sa+cg", "cholesky"])
def test_a_refusal_names_a_memory_limit_that_is_about_enough(name):
    A = systems.poisson3d(24)
    refused = unraised(A, rhs(A), preconditioner=name, memory_limit=1e5)
    assert (refused.status, refused.iterations) == ("memory_limit", 0)
    limit = 1e5
    for _ in range(3 if name == "cholesky" else 1):  # its factors are counted only once the vectors fit
        if not refused.solved:
            limit = 1.5 * float(re.search(r"memory_limit of (\S+) bytes", refused.message)[1])
            refused = unraised(A, rhs(A), preconditioner=name, memory_limit=limit)
    assert refused.solved
    assert limit < 8 * peak_memory(A, preconditioner=name)[0]


@pytest.mark.parametrize("name", [name for name in CANDIDATES if name not in ("block_ilu0", "schur")])
@pytest.mark.parametrize("share", [0.5, 0.8])
def test_a_memory_limit_below_what_a_candidate_would_take_binds(name, share):
    A = systems.neumann(110) + 1e-9 * sp.eye_array(110**2, format="csr")  # so that the check needs its vectors too
    options = {"candidates": [name], "max_iterations": 600}
    with warnings.catch_warnings(action="ignore", category=precondor.PrecondorWarning):
        limit = max(share * peak_memory(A, **options)[0], 1e6)  # checking and describing A take that much
        assert peak_memory(A, memory_limit=limit, **options)[0] <= limit


@pytest.mark.parametrize("A", [systems.convection(70, 3.0), systems.saddle(50), systems.poisson(200)])
def test_the_memory_policy_needs_less_than_the_time_policy(A):
    (lean, first), (fast, second) = (peak_memory(A, policy=policy) for policy in ("memory", "time"))
    assert first.converged and second.converged
    assert lean < 0.8 * fast


def test_the_accuracy_policy_goes_on_to_rounding_level():
    A = systems.convection(40)
    plain, accurate = (
        precondor.solve(A, rhs(A), preconditioner="ilu0", policy=policy) for policy in ("time", "accuracy")
    )
    assert residual(A, accurate.x, rhs(A)) < 1e-13 < residual(A, plain.x, rhs(A))


def test_the_time_policy_grows_the_restart_and_the_stable_one_does_not():
    A, b = sp.csr_array(np.roll(np.eye(60), 1, axis=0) + 0.01 * np.eye(60)), np.eye(1, 60)[0]
    assert_solves(A, precondor.solve(A, b, candidates=["none"]), b)
    assert unraised(A, b, candidates=["none"], policy="stable").status == "stagnation"


def test_a_dear_preconditioner_gets_a_long_restart_at_once():
    A, b = systems.poisson3d(14) - 0.6 * sp.eye_array(14**3), np.cos(np.arange(14**3))
    assert_solves(A, automatic := precondor.solve(A, b, candidates=["amg_sa"]), b)
    assert automatic.iterations < 0.85 * precondor.solve(A, b, candidates=["amg_sa"], restart=30).iterations


def test_ctrl_c_stops_an_iteration():
    program = (
        # A job in a shell's background inherits an ignored SIGINT.
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "import numpy, precondor; from tests.systems import poisson\n"
        "precondor.solve(poisson(70), numpy.ones(4900), preconditioner='none'); A = poisson(1000); print(flush=True)\n"
        "precondor.solve(A, numpy.ones(10**6), preconditioner='none', rtol=1e-14)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        time.sleep(2)
        child.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in child.communicate(timeout=20)[1]
        finally:
            child.kill()


def test_bicgstab_starts_afresh_after_a_point_source_breaks_it_down():
    """With transport in one direction, the second residual lies wholly downstream of the first."""
    A, b = sp.diags_array([-0.3, 1.0], offsets=[-1, 0], shape=(50, 50), format="csr"), np.eye(50)[0]
    solution = precondor.solve(A @ A, b, preconditioner="none+bicgstab")
    np.testing.assert_allclose(solution.x, np.linalg.solve((A @ A).toarray(), b), atol=1e-7)


def test_a_loose_tolerance_can_change_the_first_choice():
    forecasts = {"cholesky": Forecast(1.0, 0.01, 0.0), "jacobi+cg": Forecast(0.01, 2.0, 0.0)}
    traits = as_matrix(systems.poisson(5)).traits

    def first(rtol, confidence):
        advice = precondor.Recommendation(list(forecasts), [], "made up", forecasts, confidence=confidence)
        return cost_estimates(advice, traits, rtol, 1, 1)[0].name

    assert (first(1e-8, 0.5), first(1e-2, 0.5)) == ("cholesky", "jacobi+cg")
    assert first(1e-2, None) == "cholesky"  # a classifier's order, or one that was remembered, stands
