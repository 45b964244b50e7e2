"""Finite differences and volumes on structured grids."""

import itertools
import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter

from precondor.compiled.jit import Array
from precondor_training.generators.draws import Random, System, decades, diagonal, entries, pick, spread


def _shape(random: Random, n: float, dimensions: tuple[int, ...] = (2, 2, 3)) -> tuple[int, ...]:
    sides = spread(random, pick(random, dimensions), pick(random, (0, 0.4, 1)))
    return tuple(max(3, round(side)) for side in sides * (n / sides.prod()) ** (1 / len(sides)))


def _smooth(random: Random, shape: tuple[int, ...]) -> Array:
    field = gaussian_filter(random.normal(size=shape), min(max(shape) * decades(random, -1.7, -0.6), 8))
    normalised: Array = (field - field.mean()) / field.std()
    return normalised


def _coefficient(random: Random, shape: tuple[int, ...], contrast: float) -> Array:
    field = _smooth(random, shape)
    logs = pick(random, (field / 4, (field > random.normal()) * 1.0, random.random(shape)))
    values: Array = 10 ** (contrast * logs)
    return values


def _volumes(k: Array, weights: Any, wall: Any, wind: Any = None, upwind: float = 1.0) -> Any:
    """-∇·(k∇u) + w·∇u. `wall` is each side's leak: 1 for Dirichlet, 0 for Neumann."""
    number, total, parts = np.arange(k.size).reshape(k.shape), np.zeros(k.shape), []
    for axis, side in itertools.product(range(k.ndim), (1, -1)):
        beyond = np.zeros(k.shape, bool)
        np.moveaxis(beyond, axis, 0)[0 if side == 1 else -1] = True
        weight = weights[axis] * 2 / (1 / k + 1 / np.where(beyond, k, np.roll(k, side, axis)))
        if wind is not None:
            weight = weight + (side * wind[axis] + upwind * np.abs(wind[axis])) / 2
        total += np.where(beyond, wall[2 * axis + (side == 1)], 1) * weight
        parts.append((-weight[~beyond], number[~beyond], np.roll(number, side, axis)[~beyond]))
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return entries(values, rows, columns, k.size) + diagonal(total.ravel())


def _walls(random: Random) -> Array:
    return pick(random, (np.ones(6), np.r_[1, random.integers(2, size=5)], np.full(6, decades(random, -3, 0))))


def _wind(random: Random, shape: tuple[int, ...], peclet: float) -> Array:
    steady = random.normal(size=len(shape)).reshape(-1, *[1] * len(shape)) * np.ones(shape)
    wind = pick(random, (steady, np.stack([_smooth(random, shape) for _ in shape])))
    if len(shape) > 1 and random.random() < 0.4:
        x, y = (np.indices(shape)[axis] / shape[axis] - 0.5 for axis in (0, 1))
        wind[0], wind[1] = -4 * y, 4 * x
    scaled: Array = peclet * wind
    return scaled


def diffusion(random: Random, n: int) -> Any:
    shape = _shape(random, n, (1, 2, 2, 2, 3, 3) if n < 50_000 else (2, 3))
    k = _coefficient(random, shape, pick(random, (0, 1, 3, 6)))
    return _volumes(k, spread(random, 3, pick(random, (0, 0, 2, 5))), _walls(random))


def potential(random: Random, n: int) -> System:
    """Poisson's equation with even coefficients, by differences or by multilinear elements."""
    shape, by_elements = _shape(random, n, (2, 3, 3, 3)), random.random() < 0.25
    A, M = sp.csr_array((1, 1)), sp.eye_array(1)
    for m in shape:
        beside = sp.eye_array(m, k=1) + sp.eye_array(m, k=-1)
        mass = (4 * sp.eye_array(m) + beside) / 6 if by_elements else sp.eye_array(m)
        A, M = sp.kron(A, mass, "csr") + sp.kron(M, 2 * sp.eye_array(m) - beside, "csr"), sp.kron(M, mass, "csr")
    field = _smooth(random, shape).ravel()
    source = pick(random, (np.ones(len(field)), field, 1.0 * (field == field.max()), random.normal(size=len(field))))
    return System(A + pick(random, (0, 0, 1)) * decades(random, -4, -1) * M, source)


def pressure(random: Random, n: int) -> Any:
    """Pure Neumann boundaries: singular, unless one value is pinned."""
    A = _volumes(_coefficient(random, _shape(random, n), random.uniform(0, 4)), spread(random, 3, 1), np.zeros(6))
    return pick(random, (A, A, A[1:, 1:]))


def convection(random: Random, n: int) -> Any:
    shape = _shape(random, n)
    wind, k = (_wind(random, shape, decades(random, -1.5, 2)), _coefficient(random, shape, pick(random, (0, 0, 2))))
    return _volumes(k, np.ones(3), np.ones(6), wind, pick(random, (0, 0.5, 1, 1)))


def time_step(random: Random, n: int) -> Any:
    shape = _shape(random, n, (1, 2, 2, 3))
    wind = pick(random, (None, _wind(random, shape, decades(random, -1, 1))))
    A = _volumes(_coefficient(random, shape, random.uniform(0, 2)), np.ones(3), _walls(random), wind, random.random())
    return diagonal(spread(random, A.shape[0], pick(random, (0, 2)))) + decades(random, -3, 2) * A


def helmholtz(random: Random, n: int) -> Any:
    shape = _shape(random, n)
    kh, absorbing = 2 * math.pi / decades(random, 0.8, 2.2), random.random() < 0.4
    A = _volumes(np.ones(shape), np.ones(3), np.zeros(6) if absorbing else _walls(random))
    A = A - diagonal(kh**2 * _coefficient(random, shape, pick(random, (0, 0.5))).ravel())
    return A - 1j * kh * diagonal(2 * len(shape) + 1 - np.diff(A.indptr) + decades(random, -4, -1)) if absorbing else A


def schroedinger(random: Random, n: int) -> Any:
    """High-order differences with a potential, shifted as in an eigenvalue search."""
    shape, half = _shape(random, n, (1, 2, 3, 3)), int(random.integers(1, 6))
    f = math.factorial
    weights = [2 * (-1) ** k * f(half) ** 2 / (k**2 * f(half - k) * f(half + k)) for k in range(1, half + 1)]
    A = sp.csr_array((1, 1))
    for m in shape:
        line = sum(w * sp.eye_array(m, k=k) for k, w in enumerate(weights[: m - 1], 1))
        A = sp.kronsum(A, line + line.T - 2 * sum(weights) * sp.eye_array(m))  # type: ignore[union-attr]
    return A + diagonal(decades(random, -2, 0.5) * (_smooth(random, shape).ravel() + random.uniform(-1, 3)))


def fourth_order(random: Random, n: int) -> Any:
    shape = _shape(random, n, (1, 2, 2, 2))
    A = _volumes(np.ones(shape), spread(random, 3, 0.5), np.ones(6))
    bending = A @ diagonal(_coefficient(random, shape, pick(random, (0, 2))).ravel()) @ A
    return bending + pick(random, (0, 1)) * decades(random, -4, 0) * A


def reaction(random: Random, n: int) -> Any:
    """The Jacobian of several diffusing species that react at each point."""
    species = int(random.integers(2, 7))
    shape = _shape(random, n / species, (1, 2, 2, 3))
    A = _volumes(np.ones(shape), np.ones(3), _walls(random), _wind(random, shape, decades(random, -3, 0.5)))
    rates = random.normal(size=(species, species)) * spread(random, (species, species), pick(random, (0, 2, 8)))
    rates += pick(random, (0, 1)) * np.diag(np.abs(rates).sum(axis=0))
    local = diagonal(_coefficient(random, shape, 0.5).ravel() * decades(random, -2, 1.5))
    transport = np.diag(spread(random, species, 2))
    if random.random() < 0.3:
        return sp.kron(transport, A, "csr") + sp.kron(rates, local, "csr")
    return sp.kron(A, transport, "csr") + sp.kron(local, rates, "csr")


def reservoir(random: Random, n: int) -> Any:
    """Pressure and saturations in blocks, layered permeability, and sometimes dead cells."""
    phases = int(random.integers(1, 5))
    shape = _shape(random, n / phases, (2, 3, 3))
    k, layers = _coefficient(random, shape, random.uniform(1, 5)), spread(random, 3, 3)
    flow = _volumes(k, layers, np.zeros(6))
    drift = _volumes(1e-6 * k, layers, np.zeros(6), _wind(random, shape, 1.0) * k)
    mobility, transport = (np.zeros((phases, phases)), random.normal(size=(phases, phases)) / 3 + np.eye(phases))
    mobility[:, 0], transport[:, 0] = spread(random, phases, 1), 0
    storage = (np.eye(phases) + random.normal(size=(phases, phases)) / 2) * np.r_[1e-3, np.ones(phases - 1)]
    cells = diagonal(np.full(k.size, np.median(k) * decades(random, -2, 2)))
    A = sp.kron(flow, mobility, "csr") + sp.kron(drift, transport, "csr") + sp.kron(cells, storage, "csr")
    alive = np.repeat(_smooth(random, shape).ravel() < pick(random, (9, 9, 0.5)), phases)
    return diagonal(alive) @ A @ diagonal(alive) + diagonal(~alive)


def semiconductor(random: Random, n: int) -> Any:
    """Drift-diffusion with Scharfetter-Gummel weights, alone or coupled to the potential."""
    coupled = random.random() < 0.5
    shape = _shape(random, n / (1 + coupled))
    potential = decades(random, 0, 1) * np.tanh(2 * _smooth(random, shape))
    density = np.exp(potential).ravel()
    carriers = _volumes(np.exp(potential), spread(random, 3, 2), _walls(random))
    if not coupled:
        return carriers @ diagonal(1 / density)
    field = decades(random, -1, 2) * _volumes(np.ones(shape), np.ones(3), _walls(random))
    blocks = [[field, sp.eye_array(len(density))], [-carriers, carriers @ diagonal(1 / density)]]
    order = np.arange(2 * len(density)).reshape(2, -1).T.ravel()
    return sp.block_array(blocks, format="csr")[order][:, order]


def staggered_flow(random: Random, n: int) -> Any:
    """Stokes, Oseen or Darcy flow on a marker-and-cell grid."""
    p, q = _shape(random, n / 3, (2,))
    peclet, blocks = pick(random, (0, 1)) * decades(random, -1, 1), []
    viscosity, drag = pick(random, ((1, 0), (1, decades(random, -2, 1)), (0, 1)))
    for shape in ((p - 1, q), (p, q - 1)):
        stress = _volumes(np.ones(shape), np.ones(2), np.ones(4), _wind(random, shape, peclet))
        blocks.append(viscosity * stress + drag * diagonal(_coefficient(random, shape, 2).ravel()))
    across, along = (sp.eye_array(m, m - 1) - sp.eye_array(m, m - 1, k=-1) for m in (p, q))
    B = sp.hstack([sp.kron(across, sp.eye_array(q), "csr"), sp.kron(sp.eye_array(p), along, "csr")]).tocsr()[1:]
    A = sp.block_array([[sp.block_diag(blocks), B.T], [B, None]], format="csr")
    A.eliminate_zeros()
    return A
