"""Factorization and schur_complement on seeded families, against dense LAPACK."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from precondor import Factorization, InputError, schur_complement
from precondor.factor import route
from tests import systems
from tests.factors import alter_set_ups

LinAlgError = np.linalg.LinAlgError


def drawn(random, shape, dtype):
    return random.normal(size=shape) + (1j * random.normal(size=shape) if dtype is complex else 0)


def scattered(random, shape, dtype, per_row=2.5):
    return drawn(random, shape, dtype) * (random.random(shape) < per_row / shape[1])


def definite(random, n, dtype):
    B = scattered(random, (n, n), dtype)
    return B @ B.conj().T + 0.05 * np.eye(n)


def indefinite(random, n, dtype):
    """Most of its diagonal is missing or tiny, so many pivots have to wait."""
    B = np.triu(scattered(random, (n, n), dtype, 4) + np.diag(drawn(random, n - 1, dtype), 1), 1)
    return B + B.conj().T + np.diag(random.normal(size=n) * random.choice([0, 1e-9, 1], n))


def saddle(random, n, dtype):
    m = n // 3
    B = scattered(random, (m, n - m), dtype) + 2 * np.eye(m, n - m)
    return np.block([[indefinite(random, n - m, dtype), B.conj().T], [B, np.zeros((m, m))]])


def symmetric(random, n, dtype):
    B = np.triu(indefinite(random, n, dtype))
    return B + B.T + 1j * np.diag(random.random(n) < 0.2) if dtype is complex else B + B.T


def general(random, n, dtype):
    A = scattered(random, (n, n), dtype, 4) + np.diag(drawn(random, n, dtype))
    return A[random.permutation(n)] if n % 2 else A


def band(random, n, dtype):
    return np.triu(np.tril(drawn(random, (n, n), dtype), 2), -2)


def hermitian_band(random, n, dtype):
    B = band(random, n, dtype)
    return B + B.conj().T + (n % 2) * 12 * np.eye(n)


def reducible(random, n, dtype):
    block = np.sort(random.choice([0, 1, 2, 3, 3, 3, 3, 3, 4], n))
    A = (scattered(random, (n, n), dtype, 8) * (block[:, None] >= block)) + 5 * np.diag(drawn(random, n, dtype))
    return A[np.ix_(random.permutation(n), random.permutation(n))]


HERMITIAN = [definite, indefinite, saddle, hermitian_band]
FAMILIES = pytest.mark.parametrize("family", [*HERMITIAN, symmetric, general, band, reducible])
DTYPES = pytest.mark.parametrize("dtype", [float, complex])


@pytest.fixture(params=["by rows", "by panels"])
def routes(request, monkeypatch):
    """Small matrices get the routes of large ones."""
    monkeypatch.setattr(route, "_SMALL", 0)
    if request.param == "by panels":
        monkeypatch.setattr("precondor.cost.work.skeleton", lambda *_: 1e30)


def cases(family, dtype):
    """A well-scaled matrix, and the units in which every second one is then given."""
    for seed, n in enumerate([6, 15, 40, 41, 90, 91, 140, 301]):
        random = np.random.default_rng([seed, len(family.__name__)])
        if (condition := np.linalg.cond(dense := family(random, n, dtype))) < 1e9:
            units = 10.0 ** (random.uniform(-6, 6, n) + 20 * (seed - 3)) if seed % 2 else np.ones(n)
            yield sp.csr_array(units[:, None] * dense * units), dense, units, 1e-11 * condition, random


def assert_close(found, expected, tolerance):
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


@FAMILIES
@DTYPES
@pytest.mark.usefixtures("routes")
def test_every_result_agrees_with_lapack(family, dtype):
    count = 0
    for A, dense, units, tolerance, random in cases(family, dtype):
        F, n, inverse, count = Factorization(A), len(dense), np.linalg.inv(dense), count + 1
        b = drawn(random, (n, 5), complex)
        for transpose, M in ((False, inverse), (True, inverse.T), ("conjugate", inverse.conj().T)):
            assert_close(units[:, None] * F.solve(units[:, None] * b, transpose), M @ b, tolerance)
        assert_close(units * F.solve(units * b[:, 0].real), inverse @ b[:, 0].real, tolerance)

        (sign, log), expected = F.slogdet(), np.linalg.slogdet(dense)
        assert abs(sign - expected[0]) < tolerance and np.isrealobj(sign) == (dtype is float)
        assert log == pytest.approx(expected[1] + 2 * np.log(units).sum(), abs=tolerance, rel=1e-13)

        selected, pattern = F.selected_inverse(), (dense != 0) | np.eye(n, dtype=bool)
        assert selected.nnz == pattern.sum()
        assert (
            np.abs(units[:, None] * selected.toarray() * units - inverse * pattern).max()
            < tolerance * abs(inverse).max()
        )

        exact = np.abs(A.toarray()).sum(axis=0).max() * np.abs(inverse / units[:, None] / units).sum(axis=0).max()
        assert exact / 10 < F.condition_estimate() < exact * 1.01

        if family in HERMITIAN:
            positive = int((np.linalg.eigvalsh(dense) > 0).sum())
            assert F.inertia == (positive, n - positive, 0) and F.is_positive_definite == (positive == n)
            if positive == n:
                G = units[:, None] * F.sample(np.eye(n))
                assert_close(G @ G.conj().T, inverse, tolerance)
                assert_close(units * F.sample(b[:, 0]), G @ b[:, 0], tolerance)
    assert count >= 5


@FAMILIES
@DTYPES
@pytest.mark.usefixtures("routes")
def test_the_triangles_of_splu_multiply_to_the_matrix(family, dtype):
    for A, dense, units, _, _ in cases(family, dtype):
        lu = precondor.splu(A)
        assert not sp.triu(lu.L, 1).count_nonzero() and not sp.tril(lu.U, -1).count_nonzero()
        assert (lu.L.diagonal() == 1).all()
        product = (lu.L @ lu.U).toarray()[np.ix_(lu.perm_r, lu.perm_c)]
        assert_close(product / units[:, None] / units, dense, 1e-9)


@FAMILIES
@DTYPES
def test_the_schur_complement_agrees_with_lapack(family, dtype):
    count = 0
    for A, dense, units, _, random in cases(family, dtype):
        for size in (1, len(dense) // 4, 3 * len(dense) // 4):
            keep = random.permutation(len(dense))[:size]
            rest = np.setdiff1d(range(len(dense)), keep)
            if (condition := np.linalg.cond(block := dense[np.ix_(rest, rest)])) > 1e8:
                continue
            taken = dense[np.ix_(keep, rest)] @ np.linalg.solve(block, dense[np.ix_(rest, keep)])
            found = schur_complement(A, keep) / units[keep, None] / units[keep]
            assert np.abs(found - dense[np.ix_(keep, keep)] + taken).max() <= 1e-12 * condition * (1 + abs(taken).max())
            count += 1
    assert count >= 3


@pytest.mark.parametrize("drift", [0, 0.3])
def test_a_wide_schur_complement_of_a_singular_matrix(drift):
    A = sp.csr_array(
        systems.neumann(30) + drift * sp.eye_array(900, k=1) - drift * sp.diags_array(np.r_[np.ones(899), 0])
    )
    mask, dense = np.random.default_rng(0).random(900) < 0.6, A.toarray()
    expected = dense[mask][:, mask] - dense[mask][:, ~mask] @ np.linalg.solve(
        dense[~mask][:, ~mask], dense[~mask][:, mask]
    )
    assert_close(schur_complement(A, mask), expected, 1e-13)


def test_the_schur_complement_at_its_edges():
    A = sp.csr_array([[1.0, 1, 2], [1, 1, 0], [2, 0, 5]])
    assert schur_complement(A, []).shape == (0, 0)
    assert np.array_equal(schur_complement(A, [2, 0, 1]), A.toarray()[np.ix_([2, 0, 1], [2, 0, 1])])
    assert schur_complement(A, [-2])[0, 0] == pytest.approx(-4)
    with pytest.raises(LinAlgError, match="singular"):
        schur_complement(A, [2])
    for keep, cause in (([0, 0], "more than once"), ([3], "does not fit"), ([0.5], "whole"), ([True], "does not fit")):
        with pytest.raises(InputError, match=cause):
            schur_complement(A, keep)


def singular(random, n, dtype, zeros):
    """Of exactly known inertia, by Sylvester's law."""
    signs = np.r_[np.zeros(zeros), random.choice([-1.0, 1, 1], n - zeros)]
    C = (np.eye(n) + 0.3 * np.tril(scattered(random, (n, n), dtype), -1))[
        np.ix_(*random.permuted([range(n)] * 2, axis=1))
    ]
    return (C * signs) @ C.conj().T, (int((signs > 0).sum()), int((signs < 0).sum()), zeros)


def test_an_eigenvalue_at_rounding_level_never_gets_a_sign_by_luck():
    for seed in range(1, 300, 2):
        random = np.random.default_rng(seed)
        (dense, inertia), units = singular(random, 80, float, 1), 10 ** random.uniform(-4, 0, 80)
        assert Factorization(sp.csr_array(units[:, None] * dense * units)).inertia == inertia


@DTYPES
@pytest.mark.usefixtures("routes")
@pytest.mark.parametrize("zeros", [1, 3, 25])
def test_a_singular_matrix_counts_its_zeros_and_has_no_inverse(zeros, dtype):
    for seed in range(6):
        random = np.random.default_rng(seed)
        (dense, inertia), units = singular(random, 80, dtype, zeros), 10 ** random.uniform(-4 * (seed % 2), 0, 80)
        A = sp.csr_array(units[:, None] * dense * units)
        F = Factorization(A)
        assert F.inertia == inertia and not F.is_positive_definite
        assert F.slogdet() == (0, -np.inf) and F.condition_estimate() == np.inf
        with pytest.raises(LinAlgError, match="singular"):
            F.selected_inverse()


def test_the_inertia_of_familiar_singular_matrices():
    gradient = sp.vstack(
        [
            sp.kron(*pair)
            for d in [sp.eye_array(11, 12) - sp.eye_array(11, 12, k=1)]
            for pair in ((d, sp.eye_array(12)), (sp.eye_array(12), d))
        ]
    )
    assert Factorization(gradient @ gradient.T).inertia == (143, 0, 264 - 143)
    assert Factorization(0.1 * systems.neumann(70)).inertia == (4899, 0, 1)
    assert Factorization(sp.block_array([[sp.eye_array(264), gradient], [gradient.T, None]])).inertia == (264, 143, 1)
    assert Factorization(sp.csr_array((3, 3))).inertia == (0, 0, 3)


def test_the_inertia_near_zero_is_right_or_refused():
    refused = 0
    for exponent in range(6, 19):
        for sign in (1, -1):
            shift = sign * 2.0 ** round(-exponent * np.log2(10))
            A = systems.neumann(20) + shift * sp.eye_array(400)
            try:
                found = Factorization(A).inertia
            except LinAlgError:
                refused += 1
                continue
            assert found == ((400, 0, 0) if sign > 0 else (399, 1, 0)) or (exponent > 13 and found == (399, 0, 1))
    assert refused <= 4


def test_a_singular_system_is_solved_with_a_warning_or_refused():
    A = sp.block_diag([systems.poisson(5), systems.neumann(6)], format="csr")
    F, b = Factorization(A), A @ np.arange(61.0)
    with pytest.warns(precondor.PrecondorWarning, match="unknowns 25 to 60 float"):
        assert systems.residual(A, F.solve(b), b) < 1e-10
    with pytest.raises(precondor.SolveError, match="inconsistent"):
        F.solve(np.ones(61))


def test_a_determinant_needs_no_small_condition_number():
    A = sp.eye_array(120) - 2 * sp.eye_array(120, k=1)
    assert Factorization(A).slogdet() == (1, pytest.approx(0, abs=1e-12))


@pytest.mark.parametrize("layout", ["csr", "unsorted", "csc", "coo", "bsr"])
def test_values_come_in_the_order_of_the_first_matrix(layout):
    random = np.random.default_rng(0)
    A = sp.csr_array(general(random, 40, float))
    if layout == "unsorted":
        A = A[:, random.permutation(40)]
    elif layout == "coo":
        rows, columns = np.tile(A.tocoo().coords, 2)
        A = sp.coo_array((np.tile(A.data, 2), (rows, columns)))
    else:
        A = A.tobsr((2, 2)) if layout == "bsr" else A.asformat(layout)
    F = Factorization(A)
    F.update(sp.eye_array(40))
    for dtype in (float, complex):
        A.data = drawn(random, A.data.shape, dtype)
        F.update(A.data)
        assert_close(F.solve(np.ones(40)), np.linalg.solve(A.toarray(), np.ones(40)), 1e-9)


def test_an_update_keeps_the_analysis(caplog):
    A = systems.poisson(70)
    F = Factorization(A, definite=True)
    with caplog.at_level("INFO", "precondor"):
        before = F.slogdet()[1]
        F.update(3 * A.data)
        assert F.slogdet()[1] == pytest.approx(before + 4900 * np.log(3), rel=1e-13)
        assert "Ordered" not in caplog.text
        Factorization(A)
        assert "Ordered" in caplog.text


def test_a_failed_update_leaves_the_old_factors():
    A = systems.poisson(9)
    F, b = Factorization(A, definite=True), np.ones(81)
    x, failures = F.solve(b), [
        (A - 0.5 * sp.eye_array(81), LinAlgError, "positive definite"),
        (systems.convection(9), LinAlgError, "symmetric"),
        (systems.neumann(9), LinAlgError, "positive definite"),
        (A.data[1:], InputError, "368 values, but the first A stored 369"),
        (A.data * np.nan, InputError, "finite"),
        (sp.eye_array(3), InputError, "3 rows"),
    ]  # fmt: skip
    for new, error, cause in failures:
        with pytest.raises(error, match=cause):
            F.update(new)
        assert np.array_equal(F.solve(b), x) and F.inertia == (81, 0, 0)


def test_bad_input_gets_a_clear_error():
    unsymmetric, shifted = Factorization(systems.convection(5)), Factorization(systems.poisson(5) - sp.eye_array(25))
    for ask in (lambda F: F.inertia, lambda F: F.is_positive_definite, lambda F: F.sample(np.ones(25))):
        with pytest.raises(LinAlgError, match="symmetric"):
            ask(unsymmetric)
    with pytest.raises(LinAlgError, match="positive definite"):
        shifted.sample(np.ones(25))
    with pytest.raises(InputError, match="shape"):
        shifted.solve(np.ones(24))
    with pytest.raises(InputError, match="transpose"):
        shifted.solve(np.ones(25), "T")
    with pytest.raises(InputError, match="no order"):
        Factorization(np.eye(2)).update([1.0, 2.0])
    with pytest.raises(InputError, match="square"):
        Factorization(np.ones((2, 3)))


def test_the_selected_inverse_covers_stored_zeros():
    A = sp.coo_array(systems.saddle(12))
    n = A.shape[0]
    A = sp.csr_array((np.r_[A.data, 0, 0], (np.r_[A.row, 0, n - 1], np.r_[A.col, n - 1, 100])))
    selected, inverse = Factorization(A).selected_inverse().tocoo(), np.linalg.inv(A.toarray())
    assert {(0, n - 1), (n - 1, 100), (n - 1, n - 1)} <= set(zip(*selected.coords, strict=True))
    assert_close(selected.data, inverse[selected.coords], 1e-11)


@FAMILIES
@pytest.mark.usefixtures("routes")
def test_a_pickle_carries_the_factors(family, monkeypatch):
    *_, (A, dense, _, _, random) = cases(family, complex)
    F, b = Factorization(A), drawn(random, len(dense), complex)
    x, content, built = F.solve(b), pickle.dumps(F), alter_set_ups(monkeypatch)
    copy = pickle.loads(content)
    assert np.array_equal(copy.solve(b), x) and not built
    assert copy.slogdet() == F.slogdet()
    copy.update(2 * A.data)
    assert_close(copy.solve(b), x / 2, 1e-6)


@DTYPES
@pytest.mark.parametrize("n", [30, 500])
def test_freely_pivoted_factors_give_the_determinant_and_pickle_too(n, dtype, monkeypatch):
    monkeypatch.setattr(
        "precondor.api.checked_factors.exact_candidates",
        lambda _: [precondor.preconditioners.candidates.candidate("lu")],
    )
    dense = scattered(np.random.default_rng(n), (n, n), dtype, 20)
    F, expected = Factorization(sp.csr_array(dense)), np.linalg.slogdet(dense)
    for each in (F, pickle.loads(pickle.dumps(F))):
        assert each.slogdet() == pytest.approx(expected)
        assert_close(each.solve(np.ones(n), True), np.linalg.solve(dense.T, np.ones(n)), 1e-9)


def test_another_version_refuses_the_pickle(monkeypatch):
    content = pickle.dumps(Factorization(np.eye(2)))
    monkeypatch.setattr("precondor.api.factorization.__version__", "99")
    with pytest.raises(InputError, match="pickled by"):
        pickle.loads(content)


@pytest.mark.usefixtures("routes")
@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize("shift", [0.0, 0.05])
def test_a_solution_by_cholesky_says_when_the_matrix_was_not_definite(shift, dimensions):
    K = systems.line(60) if dimensions == 1 else systems.poisson(20)
    A = K @ K - shift * sp.eye_array(K.shape[0])
    message = precondor.solve(A, np.ones(K.shape[0]), preconditioner="cholesky").message
    assert ("A is not positive definite" in message) == (shift > 0)
