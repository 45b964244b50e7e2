"""Least squares, against dense singular value decompositions."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from benchmarks import rectangular


def reference(A, b, damp=0.0):
    dense = A.toarray()
    stacked = np.vstack([dense, damp * np.eye(dense.shape[1])]) if damp else dense
    return np.linalg.lstsq(stacked, np.concatenate([b, np.zeros((len(stacked) - len(b), *b.shape[1:]))]), rcond=1e-12)[
        0
    ]


def error(x, true):
    return np.abs(x - true).max() / np.abs(true).max()


def assert_fits(A, b, solution, damp=0.0, within=1e-3):
    gradient = A.conj().T @ (b - A @ solution.x) - damp**2 * solution.x
    optimality = np.linalg.norm(gradient) / np.linalg.norm(A.conj().T @ b)
    assert solution.status == "converged" and optimality <= 1e-8
    assert solution.optimality == pytest.approx(optimality, rel=1e-3, abs=1e-13)
    assert solution.residual == pytest.approx(np.linalg.norm(b - A @ solution.x) / np.linalg.norm(b), abs=1e-12)
    assert error(solution.x, reference(A, b, damp)) <= min(within, max(100 * solution.error_estimate, 1e-10))


def drawn(shape, lacking=0, dtype=float, spread=0.0, seed=0):
    """Of a rank that is `lacking` below the most, with the rows and columns spread over some decades."""
    random, rank = np.random.default_rng(seed), min(shape) - lacking

    def factor(size):
        dense = random.normal(size=(size, rank)) * (random.random((size, rank)) < 2 / rank)
        dense[np.arange(size), np.arange(size) % rank] += 3
        dense = dense * np.exp(1j * random.normal(size=dense.shape)) if dtype is complex else dense
        return dense * 10 ** random.uniform(-spread / 2, spread / 2, (size, 1))

    return sp.csr_array(factor(shape[0]) @ factor(shape[1]).T), random.normal(size=shape[0])


@pytest.mark.parametrize("name", ["auto", "jacobi", "none"])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("lacking", [0, 1, 4, 20])
@pytest.mark.parametrize("shape", [(150, 60), (60, 150), (80, 80)])
def test_any_shape_and_rank_gives_the_shortest_best_fit(shape, lacking, dtype, name):
    A, b = drawn(shape, lacking, dtype, spread=1.0)
    solution = precondor.lstsq(A, b, preconditioner=name)
    assert_fits(A, b, solution, within=1e-7 if name == "auto" else 1e-3)
    assert ("rank-deficient" in solution.message) == (lacking > 0)


@pytest.mark.parametrize("name", ["auto", "jacobi", "lu"])
@pytest.mark.parametrize("damp", [1e-3, 1.0, 1e4])
@pytest.mark.parametrize("shape", [(150, 60), (60, 150)])
def test_damping(shape, damp, name):
    A, b = drawn(shape, lacking=3, spread=1.0)
    assert_fits(A, b, precondor.lstsq(A, b, damp, preconditioner=name), damp)


@pytest.mark.parametrize("name", ["auto", "jacobi"])
@pytest.mark.parametrize("maker", rectangular.MAKERS)
def test_fits_from_applications(maker, name):
    A, b, damp = rectangular.made(maker, 0.012)
    assert_fits(A, b, precondor.lstsq(A, b, damp, preconditioner=name), damp)


def test_it_factorises_where_lsmr_is_slow_and_not_where_it_is_quick():
    slow, quick = (
        precondor.lstsq(*rectangular.made(each, 0.3)) for each in (rectangular.gridding, rectangular.ratings)
    )
    assert [(each.candidate, each.status) for each in slow.attempts] == [
        ("jacobi+lsmr", "abandoned"),
        ("cholesky+lsmr", "converged"),
    ]
    assert [each.candidate for each in quick.attempts] == ["none+lsmr"] and quick.converged


def test_a_reported_surveying_problem(test_data):
    A = precondor.read_matrix(test_data / "formats/well1033.mtx.gz")
    b = np.cos(np.arange(1033))
    with pytest.raises(precondor.InputError, match=r"square.*precondor\.lstsq"):
        precondor.solve(A, b)
    assert_fits(A, b, precondor.lstsq(A, b), within=1e-10)


@pytest.mark.parametrize("misfit", [0.0, 1e-6, 1.0])
@pytest.mark.parametrize("decades", [4, 6, 8, 10, 12])
@pytest.mark.parametrize("slow", [1, 20])
@pytest.mark.parametrize("name", ["auto", "jacobi"])
def test_an_ill_conditioned_fit_is_right_or_says_so(name, slow, decades, misfit):
    random = np.random.default_rng(decades)
    U, V = (np.linalg.qr(random.normal(size=(size, size)))[0] for size in (90, 40))
    A = U[:, :40] * np.r_[np.ones(40 - slow), np.logspace(-decades, 0, slow, endpoint=False)] @ V.T
    true = random.normal(size=40)
    with warnings.catch_warnings(record=True, action="always") as warned:
        solution = precondor.lstsq(A, A @ true + misfit * U[:, 50], preconditioner=name, raise_on_failure=False)
    assert bool(warned) == (solution.status == "inaccurate")
    # Rounding A and b alone moves the answer by about this much.
    inherent = 1e-16 * 10.0**decades * (1 + misfit * 10.0**decades)
    if solution.status == "converged":
        assert error(solution.x, true) < max(1e-2, 10 * inherent)
    if name == "auto" and inherent < 1e-5:
        assert solution.status == "converged" and error(solution.x, true) < 1e-3


def test_columns_in_unlike_units_and_far_from_one():
    A, b = drawn((150, 60))
    units = 10 ** np.random.default_rng(0).uniform(-30, 30, 60)
    for name in ("auto", "jacobi"):
        solution = precondor.lstsq(1e200 * A @ sp.diags_array(units), 1e150 * b, preconditioner=name)
        assert error(1e50 * units * solution.x, reference(A, b)) < 1e-5
    with pytest.raises(precondor.SolveError, match="outside the range"):
        precondor.lstsq(1e-200 * A, 1e200 * b)


def test_several_columns_a_complex_b_and_empty_lines():
    A, b = drawn((150, 60), lacking=1)
    A = sp.csr_array(sp.block_diag([A, sp.csr_array((3, 9))]))
    B = np.column_stack([np.r_[b, 1, 2, 3], np.zeros(153), 1j * np.arange(153)])
    solution = precondor.lstsq(A, B)
    assert solution.x.shape == (69, 3) and [each.status for each in solution.columns] == ["converged"] * 3
    assert error(solution.x, reference(A, B)) < 1e-9
    assert_fits(A, B[:, 0], solution.columns[0])


@pytest.mark.parametrize(
    ("A", "b", "x"),
    [
        ([[1], [1], [1]], [1, 2, 6], [3]),
        ([[1, 1]], [2], [1, 1]),
        ([[1], [1]], [1, -1], [0]),
        ([[0.1], [0.2], [0.3]], [1, 1, -1], [0]),
        ([[0, 0]], [1], [0, 0]),
        ([[1, 2, 3], [4, 5, 6], [7, 8, 9]], [1, 1, 2], [-7 / 36, 1 / 18, 11 / 36]),
    ],
)
def test_tiny_cases(A, b, x):
    solution = precondor.lstsq(A, b)
    assert solution.solved and np.allclose(solution.x, x, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"max_iterations": 5, "preconditioner": "jacobi"}, "iteration_limit"),
        ({"max_iterations": 2}, "iteration_limit"),
        ({"time_limit": 0}, "time_limit"),
        ({"memory_limit": 1e4}, "memory_limit"),
        ({"memory_limit": 2.5e6, "preconditioner": "cholesky"}, "memory_limit"),
    ],
)
def test_limits(options, status):
    A, b, _ = rectangular.made(rectangular.gridding, 0.2)
    with pytest.raises(precondor.SolveError, match=status) as failure:
        precondor.lstsq(A, b, **options)
    best = failure.value.solution
    assert best.status == status and best.iterations <= 5 and np.linalg.norm(b - A @ best.x) <= np.linalg.norm(b)


def test_a_tolerance_below_the_floor():
    A, b = drawn((150, 60))
    solution = precondor.lstsq(A, b, rtol=1e-20)
    assert solution.status == "rounding_limit" and error(solution.x, reference(A, b)) < 1e-12


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[1, np.nan]], [1]), r"A\[0, 1\] is nan"),
        ((sp.coo_array([[1, 0], [0, 2], [np.inf, 0]]), [1, 2, 3]), r"A\[2, 0\] is inf"),
        (([[1, 2]], [1, 2]), r"b has shape \(2,\)"),
        (([[1, 2]], [1], -1), "damp"),
        ((np.zeros((0, 3)), []), "at least one row"),
        ((sp.csr_array(([1.0], [7], [0, 1]), (1, 2)), [1]), "corrupt"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(precondor.InputError, match=cause):
        precondor.lstsq(*arguments)


def test_the_callers_arrays_stay_as_they_are():
    A = sp.csr_array(([2.0, 0.0, 1.0, 1.0, 3.0], [1, 0, 0, 0, 1], [0, 2, 4, 5]), (3, 2))
    before = A.data.copy(), A.indices.copy()
    assert_fits(A, np.ones(3), precondor.lstsq(A, np.ones(3)))
    assert np.array_equal(A.data, before[0]) and np.array_equal(A.indices, before[1])


@pytest.mark.parametrize("damp", [1e-14, 1e-15, 1e-16, 1e-200])
@pytest.mark.parametrize("is_wide", [False, True])
def test_a_damp_below_the_rank_threshold_gives_the_shortest_x(damp, is_wide):
    rng = np.random.default_rng(1)
    dense = rng.random((60, 10)) @ rng.random((10, 20))
    A = sp.csr_array(dense.T if is_wide else dense)
    b = rng.random(A.shape[0])
    solution = precondor.lstsq(A, b, damp)
    assert solution.status == "converged"
    assert error(solution.x, reference(A, b)) < 1e-6
