"""Many systems on one pattern, against dense LAPACK."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from benchmarks.trust.reference import reference
from tests import systems

PATTERNS = {
    "definite": systems.poisson(9),
    "convection": systems.convection(9),
    "saddle": systems.saddle(6),
    "zero diagonal": systems.blocks(5, ((0, 1), (2, 0))),
    "complex": systems.scattered(60, 0, dtype=complex),
    "one unknown": sp.csr_array([[2.0]]),
}


def varied(A, count, seed=0):
    random = np.random.default_rng(seed)
    values = A.data.ravel() * random.uniform(0.99, 1.01, (count, A.data.size)) * 10 ** random.uniform(-6, 6, (count, 1))
    return values, random.normal(size=(count, A.shape[0]))


def member(A, values):
    own = A.copy().astype(values.dtype)
    own.data[:] = values.reshape(own.data.shape)
    return own


def is_side_by_side(solution):
    return "side by side" in solution.attempts[0].detail


def assert_each_is_right(A, values, b, solution, skipped=()):
    for k in set(range(len(values))) - set(skipped):
        own, matrix = solution.columns[k], member(A, values[k])
        true = np.linalg.solve(matrix.toarray(), b[k])
        assert own.status == "converged" and np.array_equal(own.x, solution.x[k])
        assert np.abs(own.x - true).max() <= 1e-9 * np.abs(true).max()
        assert systems.residual(matrix, own.x, b[k]) == pytest.approx(own.residual, abs=1e-13)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("name", PATTERNS)
def test_each_system_is_solved(name, layout):
    A = PATTERNS[name].asformat(layout)
    values, b = varied(A, 11)
    solution = precondor.solve_batch(A, values, b)
    assert solution.x.shape == b.shape and solution.solved and all(map(is_side_by_side, solution.columns))
    assert_each_is_right(A, values, b, solution)
    assert solution.trusted_digits == min(each.trusted_digits for each in solution.columns)
    assert solution.backward_error == max(each.backward_error for each in solution.columns)


@pytest.mark.parametrize("name", ["definite", "saddle"])
@pytest.mark.parametrize("factor", [1, 1 + 2j])
def test_symmetric_systems(name, factor):
    A = PATTERNS[name]
    values, b = np.outer(factor * np.arange(1, 12), A.data), varied(A, 11)[1]
    assert_each_is_right(A, values, b, solution := precondor.solve_batch(A, values, b))
    assert all(map(is_side_by_side, solution.columns))


def test_repeats_are_added_and_the_patterns_own_values_are_ignored():
    A = sp.coo_array((np.full(4, np.nan), ([1, 0, 1, 0], [1, 0, 1, 1])), shape=(2, 2))
    x = precondor.solve_batch(A, [[1, 2, 3, 0], [1, 1, 1, 2]], [2, 4j]).x
    assert np.allclose(x, [[1, 1j], [2 - 4j, 2j]]) and np.isnan(A.data).all()


def test_a_singular_system_spoils_no_other():
    A = systems.poisson(9)
    values, b = varied(A, 12)
    values[0], values[5], b[7] = 0, systems.neumann(9).data, 0
    values[9, A.indptr[40] : A.indptr[41]] = 0
    with pytest.raises(precondor.SolveError, match=r"System [059]: Not solved") as caught:
        precondor.solve_batch(A, values, b)
    solution = pickle.loads(pickle.dumps(caught.value.solution))
    assert [k for k, each in enumerate(solution.columns) if not each.solved] == [0, 5, 9]
    assert not solution.solved and not solution.x[7].any()
    assert_each_is_right(A, values, b, solution, skipped=(0, 5, 7, 9))


def test_a_system_that_needs_other_pivots_gets_them():
    A = sp.csr_array(np.ones((3, 3)))
    values, b = np.tile((np.eye(3) + 0.1).ravel(), (9, 1)), np.tile([1.0, 2, 3], (9, 1))
    values[3], values[4] = np.eye(3)[[1, 2, 0]].ravel(), (np.eye(3)[[1, 2, 0]] + 1e-19 * np.eye(3)).ravel()
    assert_each_is_right(A, values, b, precondor.solve_batch(A, values, b))


def test_digits_are_promised_as_strictly_as_for_one_system():
    """From well conditioned to singular, with a ground that is lost to rounding among them."""
    A, random = systems.neumann(7), np.random.default_rng(0)
    matrices = [A + 10.0**-k * sp.eye_array(49) for k in range(18)]
    matrices += [member(A, A.data * (1 + 10.0**-k * random.uniform(-1, 1, A.nnz))) for k in range(3, 12)]
    values, b = np.array([each.data for each in matrices]), random.normal(size=(len(matrices), 49))
    with warnings.catch_warnings(action="ignore"):
        batch = precondor.solve_batch(A, values, b, raise_on_failure=False)
        for matrix, side, own in zip(matrices, b, batch.columns, strict=True):
            assert own.solved == precondor.solve(matrix, side, raise_on_failure=False).solved
            if own.trusted_digits:
                true = reference(sp.csr_array(matrix), side).x
                assert np.abs(own.x - true).max() <= 10.0**-own.trusted_digits * np.abs(true).max()
    assert 5 < sum(map(is_side_by_side, filter(lambda each: each.attempts, batch.columns))) < 15


@pytest.mark.parametrize("size", [1e-250, 1e250])
def test_extreme_units(size):
    A = systems.convection(5)
    values, b = varied(A, 3)
    x = precondor.solve_batch(A, values, b).x
    assert np.allclose(precondor.solve_batch(A, values, size * b).x / size, x, rtol=1e-10, atol=0)
    assert np.allclose(precondor.solve_batch(A, size * values, b).x * size, x, rtol=1e-10, atol=0)


def test_threads_change_nothing():
    A = systems.poisson(30)
    values, b = varied(A, 70)
    one, two = (precondor.solve_batch(A, values, b, threads=threads).x for threads in (1, 2))
    assert np.array_equal(one, two)


@pytest.mark.parametrize(
    ("A", "options"), [(systems.poisson3d(22), {}), (systems.poisson(9), {"candidates": ["ilu0"]})]
)
def test_large_systems_and_other_options_go_through_a_solver(A, options):
    values, b = np.outer([1, 2, 3], A.data), np.ones((3, A.shape[0]))
    solution = precondor.solve_batch(A, values, b, **options)
    for k, own in enumerate(solution.columns):
        systems.assert_solves((k + 1) * A, own, b[k])
    assert not is_side_by_side(solution.columns[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(2), np.ones((1, 4)), np.ones(2)), "CSR, CSC, COO or BSR"),
        ((sp.eye_array(2, format="csr"), np.ones(2), np.ones(2)), r"a row for each system: \(k, 2\)"),
        ((sp.eye_array(2, format="csr"), np.ones((3, 5)), np.ones(2)), "There are 5 values"),
        ((sp.eye_array(2, format="csr"), np.ones((3, 2)), np.ones((2, 3))), r"need \(3, 2\) or \(2,\)"),
        ((sp.eye_array(2, format="csr"), [[1, 1], [1, np.nan]], np.ones(2)), r"values\[1, 1\] is nan"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(precondor.InputError, match=message):
        precondor.solve_batch(*arguments)
