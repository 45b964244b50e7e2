"""The threaded kernels against NumPy and SciPy, with real teams, and the repeatability of compiled code."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve_triangular

from precondor.compiled import pipeline, targets
from precondor.compiled.basis import empty_basis, project, store, subtract
from precondor.compiled.jit import kernel
from precondor.compiled.sparse import has_long_rows, product_operator, rows_of
from precondor.compiled.team import SOLO, Team, acquire, fetch_and_add, share, wait
from precondor.compiled.triangle import remainder, substitute
from precondor.compiled.vectors import shared_dot, take_step
from precondor.cost.budget import Budget
from precondor.factor.triangular import triangle_of
from precondor.krylov.recurrence import Recurrence
from tests import systems

# Fewer entries than threads, either side of where shares meet, and several strips of a basis to each thread.
LENGTHS = (1, 2, 15, 17, 33, 49, 1000, 12_301)
both_types = pytest.mark.parametrize("dtype", [np.float64, np.complex128])


@pytest.fixture(params=[2, 3])
def team(request):
    team = Team(request.param)
    with team.at_work():
        yield team


@pytest.fixture
def draw(dtype):
    random = np.random.default_rng(0)

    def numbers(*shape):
        real = random.normal(size=shape)
        return real if dtype is np.float64 else real + 1j * random.normal(size=shape)

    return numbers


def unwritten(shape, dtype):
    return np.full(shape, np.nan, dtype)


def assert_repeats(expected, function, *arguments):
    """Every call gives the same bits, whichever threads happen to take the parts. Returns them."""
    first = np.asarray(function(*arguments))
    np.testing.assert_allclose(first, expected, rtol=1e-11, atol=1e-11, equal_nan=False)
    for _ in range(10):
        assert np.asarray(function(*arguments)).tobytes() == first.tobytes()
    return first


@kernel
def _wait_for_all(arrived, seen, part, parts):
    fetch_and_add(arrived, 0, 1)
    spins = 0
    while acquire(arrived, 0) < parts and spins < 20_000_000:  # no timeout can interrupt a kernel
        spins = wait(spins)
    seen[part] = acquire(arrived, 0)


@kernel
def _meet(board, arrived, seen):
    share(board, _wait_for_all, (arrived, seen))


def test_the_parts_of_a_task_run_side_by_side(team):
    """The caller takes any unclaimed part, so the tests below would pass even if no worker ever ran."""
    seen = np.zeros(team.size, np.int64)
    _meet(team.board, np.zeros(1, np.int64), seen)
    assert seen.tolist() == [team.size] * team.size


@both_types
def test_the_sparse_product(team, dtype, draw):
    ragged = sp.csr_array(np.tril(np.ones((60, 60)), -1))
    one_heavy_row = sp.vstack([sp.csr_array((3, 500)), np.ones((1, 500)), sp.eye_array(7, 500)], format="csr")
    patterns = [systems.line(n) for n in LENGTHS[1:]] + [sp.eye_array(1, format="csr"), sp.csr_array((5, 5))]
    patterns += [ragged, ragged[:12], one_heavy_row]
    assert {has_long_rows(A.nnz, A.shape[0]) for A in patterns} == {False, True}
    for pattern in patterns:
        A = sp.csr_array((draw(pattern.nnz), pattern.indices, pattern.indptr), pattern.shape)
        x, rows = draw(A.shape[1]), rows_of(A)
        y = assert_repeats(A @ x, product_operator(rows, team), x, A.shape[0])
        assert np.array_equal(y, product_operator(rows)(x, A.shape[0]))


@both_types
def test_the_dot_product(team, dtype, draw):
    for n in LENGTHS:
        x, y = draw(2, n)
        assert_repeats(np.vdot(x, y), shared_dot, team.board, unwritten((team.size, 16), dtype), x, y)


@both_types
@pytest.mark.parametrize("weighted", [False, True])
def test_the_step_of_a_short_recurrence(team, dtype, draw, weighted):
    def step(x, r, weights, alpha, p, q):
        state = Recurrence(
            correction=x.copy(),
            r=r.copy(),
            vectors=np.empty((0, 0), dtype),
            scalars=np.empty(0, dtype),
            weights=weights if weighted else weights[:0],
            sums=unwritten((team.size, 16), dtype),
            board=team.board,
        )
        size = take_step(state, alpha, p, q)
        return np.r_[state.correction, state.r, size]

    for n in LENGTHS:
        (x, r, p, q), (alpha,), weights = draw(4, n), draw(1), np.abs(draw(n))
        left = r - alpha * q
        expected = np.r_[x + alpha * p, left, np.linalg.norm(weights * left if weighted else left)]
        assert_repeats(expected, step, x, r, weights, alpha, p, q)


@kernel
def _project(board, basis, count, w, v, sums):
    share(board, project, (basis, count, w, v, sums))


@kernel
def _subtract(board, basis, count, weights, w, sums):
    share(board, subtract, (basis, count, weights, w, sums))


@kernel
def _store(board, basis, j, scale, w, v):
    share(board, store, (basis, j, scale, w, v))


@pytest.mark.parametrize(
    ("dtype", "stored"), [(np.float64, np.float64), (np.float64, np.float32), (np.complex128, np.complex128)]
)
def test_the_sweeps_over_a_basis(team, dtype, stored, draw):
    def projected(basis, count, w, v):
        sums = unwritten((team.size, 2 * count + 6), dtype)
        _project(team.board, basis, count, w, v, sums)
        return sums[:, : 2 * count].sum(axis=0).reshape(count, 2)

    def subtracted(basis, count, weights, w):
        w, sums = w.copy(), unwritten((team.size, 16), dtype)
        _subtract(team.board, basis, count, np.r_[weights, 0, 0, 0], w, sums)
        return np.r_[w, sums[:, 0].sum()]

    for n in LENGTHS:
        basis, (w, v) = empty_basis(10, n, stored), draw(2, n)
        basis[:] = np.nan
        for count in range(1, 10):
            new, copy = draw(n), unwritten(n, dtype)
            _store(team.board, basis, count - 1, 0.3, new, copy)
            V = basis[:count, :n].astype(dtype)
            assert np.array_equal(V[-1], (0.3 * new).astype(stored)) and np.array_equal(copy, V[-1])
            assert np.isnan(basis[count:]).all() and np.isnan(basis[:, n:]).all()
            assert_repeats(np.c_[V.conj() @ w, V.conj() @ v], projected, basis, count, w, v)
            weights = draw(count)
            left = w - weights @ V
            assert_repeats(np.r_[left, np.vdot(left, left)], subtracted, basis, count, weights, w)


def triangles(pattern, upper, team, draw):
    """Random entries on one side of the pattern: for SciPy, for the team, and for one thread."""
    T = sp.csr_array(sp.triu(pattern, 1) if upper else sp.tril(pattern, -1))
    T.sort_indices()
    T.data = draw(T.nnz) / (2 + 2 * np.diff(T.indptr).max())
    ones = np.ones(T.shape[0], T.dtype)
    return T, *(triangle_of(rows_of(T), ones, upper, each, Budget()) for each in (team, SOLO))


def side_by_side(rows, count):
    """Dense blocks that do not touch, and so have long rows and can all be substituted at once."""
    return sp.kron(sp.eye_array(count), np.ones((rows, rows)), format="csr")


@both_types
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("long_rows", [False, True])
def test_substitution_by_levels(team, dtype, draw, upper, long_rows):
    def substituted(triangle, scale, x, in_place):
        y = x.copy() if in_place else unwritten(len(x), dtype)
        substitute(triangle, scale, y if in_place else x, y)
        return y

    pattern = sp.kronsum(side_by_side(47, 19), systems.line(5)) if long_rows else systems.poisson3d(47)
    T, shared, alone = triangles(pattern, upper, team, draw)
    assert len(shared.chunks) > team.size and shared.chunks[:, 2].any() and shared.long_rows == long_rows
    x, scale = draw(2, T.shape[0])
    for factors, b, in_place in ((scale, scale * x, False), (scale[:0], x, True)):
        expected = spsolve_triangular(T + sp.eye_array(len(x)), b, lower=not upper)
        y = assert_repeats(expected, substituted, shared, factors, x, in_place)
        np.testing.assert_array_equal(y, substituted(alone, factors, x, in_place))


@both_types
@pytest.mark.parametrize("upper", [False, True])
def test_the_remainder_and_substitution_at_awkward_lengths(team, dtype, draw, upper):
    def result(function, triangle, *vectors):
        y = unwritten(len(vectors[-1]), dtype)
        function(triangle, *vectors, y)
        return y

    banded = [systems.line(n) @ systems.line(n) for n in LENGTHS[1:]]
    for pattern in (sp.eye_array(1), *banded, side_by_side(47, 3)):
        T, shared, _ = triangles(pattern, upper, team, draw)
        scale, b, x = draw(3, T.shape[0])
        assert_repeats(scale * b - T @ x, result, remainder, shared, scale, b, x)
        assert_repeats(-(T @ x), result, remainder, shared, scale, b[:0], x)
        assert_repeats(x, result, substitute, shared, scale[:0], x + T @ x)


SOLVE = """
import numpy as np, precondor, scipy.sparse as sp
A = sp.diags_array([-1.3, 2.5, -0.7], offsets=[-1, 0, 1], shape=(203, 203), format="csr")
print(precondor.solve(A, np.sin(np.arange(203)), preconditioner="none", method="gmres").x.tobytes().hex())
"""


def test_numba_still_has_every_private_method_that_we_override():
    ours = pipeline._Library, pipeline._CalleeLibrary, pipeline._EntryLibrary, pipeline._Compiler, pipeline._Callee
    for kind in (*ours, targets._Codegen):
        theirs = next(base for base in kind.__mro__ if base.__module__.startswith("numba"))
        assert [name for name, own in vars(kind).items() if callable(own) and not hasattr(theirs, name)] == []


def test_compiling_and_loading_from_the_cache_give_the_same_bits(tmp_path):
    def solve():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", SOLVE], env=environment, text=True)

    compiled = solve()
    assert any(tmp_path.rglob("*.nbc"))
    assert solve() == compiled
