"""The benchmarks' reference solutions, against exact rational arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import hilbert

from benchmarks.trust.reference import error_of, reference


def exact_solution(A: np.ndarray, b: np.ndarray) -> np.ndarray:
    n = len(b)
    if np.iscomplexobj(A) or np.iscomplexobj(b):
        parts = exact_solution(np.block([[A.real, -A.imag], [A.imag, A.real]]), np.concatenate([b.real, b.imag]))
        return parts[:n] + 1j * parts[n:]
    rows = [[Fraction(value) for value in row] for row in np.column_stack([A, b]).tolist()]
    for k in range(n):
        pivot = next(i for i in range(k, n) if rows[i][k])
        rows[k], rows[pivot] = rows[pivot], rows[k]
        rows[k] = [value / rows[k][k] for value in rows[k]]
        for i in set(range(n)) - {k}:
            rows[i] = [value - rows[i][k] * other for value, other in zip(rows[i], rows[k], strict=True)]
    return np.array([float(row[n]) for row in rows])


def conditioned(condition: float, dtype: type = float, n: int = 8) -> np.ndarray:
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((2, n, n)) + (1j * rng.standard_normal((2, n, n)) if dtype is complex else 0)
    left, right = np.linalg.qr(noise).Q
    return left * np.geomspace(1, 1 / condition, n) @ right


MATRICES = {
    "hilbert": hilbert(10),
    "nonsymmetric": conditioned(1e14),
    "complex": conditioned(1e14, complex),
    "mixed units": np.geomspace(1e-40, 1e40, 8)[:, None] * conditioned(1e8) * np.geomspace(1e5, 1e-5, 8),
    "tiny entries": 1e-200 * hilbert(8),
    "zero diagonal": np.kron([[0, 1], [3, 0]], hilbert(7)),
}


@pytest.mark.parametrize("rhs", ["ones", "product", "complex"])
@pytest.mark.parametrize("name", MATRICES)
def test_the_reference_is_right_to_the_last_digit(name: str, rhs: str) -> None:
    A = MATRICES[name]
    ones = np.ones(len(A))
    b = {"ones": ones, "product": A @ ones, "complex": np.exp(1j * np.arange(len(A)))}[rhs]
    found = reference(sp.csr_array(A), b)
    assert found is not None
    assert found.uncertainty < 1e-16
    assert error_of(found.x, exact_solution(A, b)) <= 2.0**-52


def test_the_plain_answer_has_a_small_residual_and_a_large_error() -> None:
    A = hilbert(10)
    b = A @ np.ones(10)
    found = reference(sp.csr_array(A), b)
    assert found is not None
    assert np.abs(b - A @ found.lu_x).max() < 1e-14
    assert 1e-9 < error_of(found.lu_x, found.x) < 1e-1


@pytest.mark.parametrize("n", [14, 17, 20])
def test_beyond_the_reach_of_lu_the_uncertainty_says_so(n: int) -> None:
    found = reference(sp.csr_array(hilbert(n)), np.ones(n))
    assert found is not None
    assert error_of(found.x, exact_solution(hilbert(n), np.ones(n))) <= max(10 * found.uncertainty, 2.0**-52)


@pytest.mark.parametrize("A", [[[1.0, 2], [2, 4]], [[1.0, 2], [0, 0]]])
def test_a_singular_matrix_has_no_reference(A: list[list[float]]) -> None:
    assert reference(sp.csr_array(A), np.ones(2)) is None


def test_a_zero_right_hand_side_is_solved_with_certainty() -> None:
    found = reference(sp.csr_array(hilbert(5)), np.zeros(5))
    assert found is not None
    assert found.uncertainty == error_of(found.lu_x, found.x) == 0


def test_the_error_is_relative_to_the_largest_entry() -> None:
    assert error_of(np.array([1.0, -4]), np.array([0.0, -4])) == 0.25
    assert error_of(np.array([np.nan, 1]), np.ones(2)) == math.inf
