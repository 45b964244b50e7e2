"""Systems on which a small residual says nothing about x, by kind. The tests send the same ones through every way in.

It needs only NumPy and SciPy, so that it runs beside PETSc too.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from .reference import Array, reference


class Trap(NamedTuple):
    """`x` is the solution, or None if there is none. It may be shifted by a constant if the matrix `floats`."""

    A: Any
    b: Array
    x: Array | None
    floats: bool = False
    entrywise: float = 0.0  # entries down to this share of the largest count by their own size; else whole blocks do

    def error(self, x: Array) -> float:
        assert self.x is not None
        gaps, sizes = x - self.x, np.abs(self.x - self.floats * self.x.mean())
        gaps = np.abs(gaps - self.floats * gaps.mean())
        if not self.entrywise:
            count, labels = connected_components(abs(self.A), directed=False)
            np.maximum.at(largest := np.zeros(count), labels, sizes)
            sizes = largest[labels]
        counts = sizes > self.entrywise * sizes.max()
        return float(np.nan_to_num(gaps[counts] / sizes[counts], nan=math.inf).max())


def regular(A: Any, b: Array, entrywise: float = 0.0) -> Trap:
    A = sp.csr_array(A)
    found = reference(A, b)
    assert found and found.uncertainty < 1e-14
    return Trap(A, b.astype(found.x.dtype), found.x, entrywise=entrywise)


def line(m: int) -> Any:
    return sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m), format="csr")


def cube(m: int, shift: float = 0.0) -> Any:
    return sp.csr_array(functools.reduce(sp.kronsum, [line(m)] * 3) + shift * sp.eye_array(m**3))


def network(m: int, dimensions: int, conductances: Callable[[Array, Array], Array | float] = lambda i, j: 1.0) -> Any:
    """A grid with no ground. The function gets the numbers of each edge's ends."""
    numbers = np.arange(m**dimensions).reshape([m] * dimensions)
    i, j = (np.concatenate([np.delete(numbers, end, axis).ravel() for axis in range(dimensions)]) for end in (-1, 0))
    weights = sp.coo_array((conductances(i, j) * np.ones(len(i)), (i, j)), shape=(numbers.size,) * 2)
    return sp.csr_array(sp.diags_array((weights + weights.T).sum(axis=1)) - weights - weights.T)


def printed(A: Any, digits: int) -> Any:
    A = A.copy()
    A.data = np.array([float(f"{entry:.{digits - 1}e}") for entry in A.data])
    return A


def ungrounded(random: np.random.Generator, m: int = 30, dimensions: int = 2, digits: int = 7) -> Trap:
    A = printed(network(m, dimensions, lambda i, j: random.uniform(0.5, 2, len(i))), digits)
    return Trap(A, np.ones(A.shape[0]), None)


def leaking(random: np.random.Generator, m: int = 30, dimensions: int = 2, leak: float = 1e-6) -> Trap:
    A = network(m, dimensions, lambda i, j: random.uniform(0.5, 2, len(i)))
    grounds = leak * (np.arange(A.shape[0]) == random.integers(A.shape[0]))
    return regular(A + sp.diags_array(grounds), np.ones(A.shape[0]))


def tenths(random: np.random.Generator, n: int = 4) -> Trap:
    """Of rank n - 1 but for rounding, with a unit vector for b that lies well outside the range."""
    while True:
        left, right = random.integers(-9, 10, (n, n - 1)), random.integers(-9, 10, (n - 1, n))
        b = np.eye(n)[random.integers(n)]
        if np.linalg.norm(b - left @ np.linalg.lstsq(left, b, rcond=None)[0]) > 0.05:
            return Trap(sp.csr_array((left / 10) @ (right / 10)), b, None)


def beside(A: Any, x: Array, part: Any, own: Array, place: int | None = None, coupling: float = 0.0) -> Trap:
    """b is the product with x and with `own`. The part is numbered from `place`, and joined to the unknown there."""
    n, count = A.shape[0], part.shape[0]
    place = n if place is None else place
    link = sp.coo_array(([coupling], ([min(place, n - 1)], [0])), shape=(n, count))
    order = np.r_[:place, n : n + count, place:n]
    whole = sp.block_array([[A, link], [link.T, sp.csr_array(part)]], format="csr")[order][:, order]
    whole.eliminate_zeros()
    return regular(whole, whole @ np.r_[x, own][order])


def island(m: int = 24, leak: float = 1e-6, side: int = 1, shift: float = 1.0) -> Trap:
    part = network(side, 3) if side > 1 else sp.csr_array([[1.0, -1], [-1, 1]])
    part = part + sp.diags_array(leak * (np.arange(part.shape[0]) == 0))
    return beside(cube(m, shift), np.ones(m**3), part, np.ones(part.shape[0]))


def slow_pair(place: int, m: int = 24, gap: float = 1e-8, coupling: float = 0.0) -> Trap:
    return beside(cube(m, 1.0), np.ones(m**3), np.array([[1 + gap, 2], [2, 4]]), np.array([-2.0, 1]), place, coupling)


def faint_chain(m: int = 24, length: int = 100, size: float = 1e-7) -> Trap:
    return beside(cube(m, 1.0), np.ones(m**3), line(length), np.full(length, size))


def jump(random: np.random.Generator, m: int = 24, exponent: int = -30) -> Trap:
    """A Neumann problem whose x jumps across a weak layer. Powers of two and whole numbers keep b exact."""
    upper = np.arange(m**3) >= m**3 // 2 // m**2 * m**2
    A = network(m, 3, lambda i, j: np.where(upper[i] != upper[j], 2.0**exponent, 1.0))
    x = upper + random.integers(-64, 65, m**3) / 256
    return Trap(A, A @ x, x, floats=True)


def layers(m: int = 24, contrast: float = 1e-5) -> Trap:
    """Flow from a pressure of 1 to one of 0, across two tight layers."""
    plane = np.arange(m**3) // m**2
    A = network(
        m, 3, lambda i, j: np.where((plane[i] != plane[j]) & np.isin(plane[j], (m // 3, 2 * m // 3)), contrast, 1)
    )
    return regular(A + sp.diags_array(2.0 * np.isin(plane, (0, m - 1))), 2.0 * (plane == 0))


def point_source(m: int = 100, dimensions: int = 2, shift: float = 1.0) -> Trap:
    return regular(network(m, dimensions) + shift * sp.eye_array(m**dimensions), np.eye(1, m**dimensions)[0], 1e-250)


def depletion(random: np.random.Generator, n: int = 3000) -> Trap:
    """A step of nuclides that decay, capture and fission, at rates over 26 decades, with three present."""
    own, heavy = np.arange(n), np.arange(n - n // 30, n)
    parents = np.r_[own, own, np.repeat(heavy, n // 10)]
    children = np.r_[np.maximum(own - random.integers(1, 5, n), 0), np.minimum(own + 1, n - 1)]
    children = np.r_[children, random.integers(0, n // 2, len(parents) - 2 * n)]
    decay, capture = 10 ** random.uniform(-18, 8, n), 10 ** random.uniform(-12, -7, n)
    rates = np.r_[decay, capture, 10 ** random.uniform(-16, -11, len(parents) - 2 * n)]
    moves = sp.csr_array((rates, (children, parents)), shape=(n, n))
    A = 3e7 * (moves - sp.diags_array(moves.sum(axis=0))) - (-1 + 10j) * sp.eye_array(n)
    return regular(A, np.isin(own, (n - 5, n - 8, n // 3)) + 0j, 1e-15)


def _between(random: np.random.Generator, least: float, most: float) -> float:
    return math.exp(random.uniform(math.log(least), math.log(most)))


def _side(random: np.random.Generator) -> int:
    return int(random.integers(13, 18))


def _grid(random: np.random.Generator) -> tuple[int, int]:
    return (int(random.integers(10, 70)), 2) if random.integers(2) else (int(random.integers(6, 17)), 3)


KINDS: dict[str, Callable[[np.random.Generator], Trap]] = {
    "no ground": lambda r: ungrounded(r, *_grid(r), int(r.integers(6, 18))),
    "faint leak": lambda r: leaking(r, *_grid(r), _between(r, 1e-8, 1e-3)),
    "tenths": lambda r: tenths(r, int(r.integers(2, 7))),
    "island": lambda r: island(_side(r), _between(r, 1e-9, 1e-4), int(r.choice([1, 1, 4, 8])), r.choice([0.0, 1.0])),
    "slow pair": lambda r: slow_pair(int(r.integers(2000)), _side(r), _between(r, 1e-11, 1e-5), r.choice([0, 1e-7])),
    "jump": lambda r: jump(r, _side(r), -int(r.integers(10, 37))),
    "layers": lambda r: layers(_side(r), _between(r, 1e-10, 1e-3)),
    "faint chain": lambda r: faint_chain(_side(r), int(r.integers(2, 300)), _between(r, 1e-30, 1e-3)),
    "point source": lambda r: point_source(*_grid(r), _between(r, 0.3, 100)),
    "depletion": lambda r: depletion(r, int(r.integers(600, 3000))),
}
