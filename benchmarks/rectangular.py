"""Least-squares problems as applications pose them, with noisy data of their own. `size` scales them down."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.interpolate import BSpline

from precondor.compiled.jit import Array


class Fit(NamedTuple):
    A: Any
    b: Array
    damp: float = 0.0


def _difference(m: int, order: int = 1) -> Any:
    stencil = np.diff(np.eye(order + 1), order)[:, 0]
    return sp.diags_array(stencil, offsets=range(order + 1), shape=(m - order, m))


def _along_axes(line: Any, dimensions: int) -> Any:
    m = line.shape[1]
    axes = (
        sp.kron(sp.kron(sp.eye_array(m**k), line), sp.eye_array(m ** (dimensions - 1 - k))) for k in range(dimensions)
    )
    return sp.csr_array(sp.vstack(list(axes)))


def _hills(x: Array, y: Array) -> Array:
    return np.sin(5 * x) * np.cos(3 * y) + 2 * np.exp(-60 * ((x - 0.3) ** 2 + (y - 0.6) ** 2))


def _picture(m: int) -> Array:
    x, y = np.mgrid[0 : 1 : m * 1j, 0 : 1 : m * 1j]
    return (_hills(x, y) + (np.hypot(x - 0.6, y - 0.4) < 0.2)).ravel()


def _noisy(clean: Array, random: Any, level: float = 0.01) -> Array:
    return clean + level * clean.std() * random.standard_normal(len(clean))


def _rows(columns: Array, values: Any, n: int) -> Any:
    """Row i holds values[i] in columns[i]."""
    rows = np.arange(len(columns)).repeat(columns.shape[1])
    return sp.csr_array((np.broadcast_to(values, columns.shape).ravel(), (rows, columns.ravel())), (len(columns), n))


def surface_from_slopes(size: float, random: Any) -> Fit:
    """A constant is free."""
    m = round(250 * size**0.5)
    A = _along_axes(_difference(m), 2)
    return Fit(A, _noisy(A @ _picture(m), random, 0.1))


def phase_unwrapping3d(size: float, random: Any) -> Fit:
    """Weighted by the signal's strength."""
    m = round(36 * size ** (1 / 3))
    slopes, phase = _along_axes(_difference(m), 3), np.outer(np.linspace(1, 2, m), _picture(m)).ravel()
    weights = abs(slopes) @ (0.05 + (phase - phase.min()) / np.ptp(phase)) ** 2
    return Fit(sp.csr_array(sp.diags_array(weights) @ slopes), weights * _noisy(slopes @ phase, random, 0.1))


def gridding(size: float, random: Any) -> Fit:
    """Scattered heights onto a grid, with a penalty on curvature."""
    m, count = round(150 * size**0.5), round(8000 * size)
    points = random.beta(2, 2, (2, count))
    (i, j), (s, t) = (cell := (points * (m - 1)).astype(int)), points * (m - 1) - cell
    corners = (i * m + j)[:, None] + [0, 1, m, m + 1]
    sampling = _rows(corners, np.column_stack([(1 - s) * (1 - t), (1 - s) * t, s * (1 - t), s * t]), m * m)
    bending = 0.3 * _along_axes(_difference(m, 2), 2)
    return Fit(
        sp.csr_array(sp.vstack([sampling, bending])), np.r_[_noisy(_hills(*points), random), np.zeros(bending.shape[0])]
    )


def spline_surface(size: float, random: Any) -> Fit:
    """Bicubic, to data that thin out towards the edges."""
    cells, count = round(50 * size**0.5), round(60_000 * size)
    points, knots = random.beta(1.3, 1.3, (2, count)), np.arange(-3, cells + 4) / cells
    across, along = (BSpline.design_matrix(each, knots, 3) for each in points)
    columns = across.indices.reshape(-1, 4, 1) * (cells + 3) + along.indices.reshape(-1, 1, 4)
    values = across.data.reshape(-1, 4, 1) * along.data.reshape(-1, 1, 4)
    A = _rows(columns.reshape(count, 16), values.reshape(count, 16), (cells + 3) ** 2)
    return Fit(A, _noisy(_hills(*points), random), 1e-3)


def tomography(size: float, random: Any) -> Fit:
    m, angles = round(64 * size**0.5), np.linspace(0, np.pi, round(90 * size**0.5), endpoint=False)
    x, y = (np.mgrid[:m, :m] - (m - 1) / 2).reshape(2, -1, 1)
    place = x * np.cos(angles) + y * np.sin(angles) + m
    ray, share = place.astype(int) + 2 * m * np.arange(len(angles)), place % 1
    A = sp.csr_array(_rows(np.hstack([ray, ray + 1]), np.hstack([1 - share, share]), 2 * m * len(angles)).T)
    return Fit(A, _noisy(A @ _picture(m), random), 1.0)


def deblurring(size: float, random: Any) -> Fit:
    m = round(160 * size**0.5)
    line = sp.diags_array([1, 4, 6, 4, 1.0], offsets=range(5), shape=(m - 4, m)) / 16
    A = sp.csr_array(sp.kron(line, line))
    return Fit(A, _noisy(A @ _picture(m), random), 0.02)


def fixed_effects(size: float, random: Any) -> Fit:
    """Wages by worker and by firm. Workers seldom move, and then to a similar firm."""
    workers, firms, years = round(20_000 * size), round(1500 * size), 5
    moves = np.rint(random.normal(0, 8, (workers, years)) * (random.random((workers, years)) < 0.15)).astype(int)
    firm = (random.integers(0, firms, (workers, 1)) + moves.cumsum(axis=1)) % firms
    A = _rows(np.column_stack([np.arange(workers).repeat(years), workers + firm.ravel()]), 1.0, workers + firms)
    return Fit(A, _noisy(A @ random.standard_normal(workers + firms), random, 0.3))


def ratings(size: float, random: Any) -> Fit:
    """Players' strengths from random pairings: well conditioned, and hopeless to factorise."""
    players, games = round(20_000 * size), round(200_000 * size)
    first = random.integers(0, players, games)
    A = _rows(np.column_stack([first, (first + random.integers(1, players, games)) % players]), [1.0, -1.0], players)
    return Fit(A, _noisy(A @ random.standard_normal(players), random, 0.5))


def ridge_regression(size: float, random: Any) -> Fit:
    """Counts of words, whose frequencies follow Zipf's law, and an intercept."""
    texts, words = round(30_000 * size), round(8000 * size)
    drawn = (words ** random.random((texts, 20))).astype(int)
    A = _rows(np.column_stack([np.zeros(texts, int), drawn]), 1.0, words)
    return Fit(A, _noisy(A @ random.standard_normal(words), random, 0.3), 1.0)


def bundle_adjustment(size: float, random: Any) -> Fit:
    """A Levenberg-Marquardt step, for cameras along a street. Each point is seen by four in a row."""
    cameras, points = max(round(120 * size), 6), round(8000 * size)
    seen_by = (random.integers(0, cameras - 3, (points, 1)) + np.arange(4)).ravel()
    where = np.column_stack([seen_by[::4] + 1.5, np.zeros(points), np.full(points, 8)]) + random.uniform(
        -2, 2, (points, 3)
    )
    x, y, z = (where.repeat(4, axis=0) - np.outer(seen_by, [1, 0, 0])).T
    u, v, zero = x / z, y / z, np.zeros_like(z)
    moved = np.array([[1 / z, zero, -u / z], [zero, 1 / z, -v / z]])
    turned = np.array([[-u * v, 1 + u * u, -v], [-1 - v * v, u * v, u]])
    values = 500 * np.concatenate([turned, -moved, moved], axis=1).transpose(2, 0, 1).reshape(-1, 9)
    own = 6 * cameras + 3 * np.arange(points).repeat(4)[:, None] + np.arange(3)
    A = _rows(np.hstack([6 * seen_by[:, None] + np.arange(6), own]).repeat(2, axis=0), values, 6 * cameras + 3 * points)
    return Fit(A, _noisy(A @ random.normal(0, 0.01, A.shape[1]), random, 0.1), 1.0)


def levelling(size: float, random: Any) -> Fit:
    """Height differences along a road network, of unlike precision, and one benchmark."""
    from scipy.spatial import Delaunay

    stations = random.random((round(20_000 * size), 2))
    lines = np.unique(np.sort(Delaunay(stations).simplices[:, [0, 1, 1, 2]].reshape(-1, 2)), axis=0)
    weights = 10 ** random.uniform(-1, 1, (len(lines), 1))
    A = sp.csr_array(sp.vstack([_rows(lines, weights * [1, -1], len(stations)), sp.eye_array(1, len(stations))]))
    return Fit(A, _noisy(A @ _hills(*stations.T), random, 0.05))


def smoothing_with_totals(size: float, random: Any) -> Fit:
    """A Whittaker smoother that keeps four known sums, which make dense rows."""
    n = 4 * round(12_500 * size)
    signal, totals = np.sin(40 * np.linspace(0, 1, n) ** 2), _rows(np.arange(n).reshape(4, -1), 1.0, n)
    A = sp.csr_array(sp.vstack([sp.eye_array(n), 30 * _difference(n, 2), totals]))
    return Fit(A, np.r_[_noisy(signal, random, 0.3), np.zeros(n - 2), totals @ signal])


def least_energy_flow(size: float, random: Any) -> Fit:
    """Wide: the shortest flow through uneven channels that meets given sources."""
    m = round(200 * size**0.5)
    slopes = _along_axes(_difference(m), 2)
    A = sp.csr_array(slopes.T @ sp.diags_array(np.exp(random.normal(0, 0.7, slopes.shape[0]))))
    return Fit(A[1:], (_picture(m) - _picture(m).mean())[1:])


MAKERS: tuple[Callable[[float, Any], Fit], ...] = (
    surface_from_slopes,
    phase_unwrapping3d,
    gridding,
    spline_surface,
    tomography,
    deblurring,
    fixed_effects,
    ratings,
    ridge_regression,
    bundle_adjustment,
    levelling,
    smoothing_with_totals,
    least_energy_flow,
)


def made(maker: Callable[[float, Any], Fit], size: float = 1.0) -> Fit:
    return maker(size, np.random.default_rng(0))
