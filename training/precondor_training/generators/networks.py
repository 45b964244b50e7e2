"""Systems on graphs: circuits, power grids, trusses, Markov chains and networks."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from precondor.compiled.jit import Array
from precondor_training.generators.draws import (
    Random,
    System,
    bordered,
    decades,
    diagonal,
    entries,
    laplacian_of,
    nearby,
    pick,
    signs,
    spread,
)


def _neighbours(points: Array, count: int) -> tuple[Array, Array]:
    return np.repeat(np.arange(len(points)), count), KDTree(points).query(points, count + 1)[1][:, 1:].ravel()


def _graph(random: Random, n: int) -> Any:
    """Undirected and unweighted: geometric, small-world, uniformly random, or with a heavy tail."""
    degree, kind = int(random.integers(2, 9 if n > 20_000 else 12)), random.random()
    origin = np.repeat(np.arange(n), degree)
    if kind < 0.35:
        origin, end = _neighbours(random.random((n, pick(random, (2, 2, 3, 5)))), degree)
    elif kind < 0.65:
        end = nearby(random, origin, n, decades(random, 0.3, 1.5), pick(random, (0, 0.01, 0.1, 1)))
    else:
        end = (origin * random.random(len(origin)) ** random.uniform(1.5, 3)).astype(int)
    edges = entries(1.0, origin[origin != end], end[origin != end], n)
    return (edges + edges.T).sign()


def _weighted(random: Random, graph: Any, width: float) -> Any:
    upper = sp.triu(graph, 1, format="csr")
    upper.data = spread(random, upper.nnz, width)
    return upper + upper.T


def _near_tree(random: Random, n: int, extra: float, width: float) -> Any:
    """A random tree with some loops, as wiring and transmission lines are."""
    reach, child, start = decades(random, 0.3, 1.5), np.arange(1, n), random.integers(n, size=int(extra * n))
    parent = np.maximum(child - 1 - random.exponential(reach, n - 1).astype(int), 0)
    ends = np.r_[parent, nearby(random, start, n, 2 * reach, decades(random, -3, -1))]
    edges = entries(1.0, np.r_[child, start], ends, n)
    return _weighted(random, edges + edges.T, width)


def graph_laplacian(random: Random, n: int) -> Any:
    L = laplacian_of(_weighted(random, _graph(random, n), pick(random, (0, 0, 2, 5))))
    return L + pick(random, (0, 1, 1)) * decades(random, -5, 0.5) * sp.eye_array(n)


def adjacency(random: Random, n: int) -> Any:
    """A graph's own matrix, as collections hold it: no diagonal, and often singular."""
    n = min(n, 2500)
    upper, lower = (sp.triu(_weighted(random, _graph(random, n), pick(random, (0, 0, 1))), format="csr") for _ in "ul")
    if random.random() < 0.3:
        upper.data *= signs(random, upper.nnz)
    return upper + pick(random, (upper, upper, upper, lower)).T + pick(random, (0, 0, 1)) * sp.eye_array(n)


def markov_chain(random: Random, n: int) -> Any:
    rates = _graph(random, n)
    rates.data = spread(random, rates.nnz, pick(random, (0.5, 2, 5)))
    steps = diagonal(1 / (rates.sum(axis=1) + 1e-30)) @ rates
    identity, lazy = sp.eye_array(n, format="csr"), diagonal(random.uniform(0.2, 0.9, n))
    damped = identity - (1 - decades(random, -4, -0.5)) * steps.T
    return pick(random, (damped, damped, laplacian_of(rates).T[1:, 1:], (lazy + (identity - lazy) @ steps).T))


def circuit(random: Random, n: int) -> Any:
    """Modified nodal analysis: conductances, transistors' controlled sources, supply rails and voltage sources."""
    width = pick(random, (2, 4, 8, 12))
    wires = _near_tree(random, n, random.uniform(0.1, 1.5), width)
    tied = np.flatnonzero(random.random(n) < pick(random, (0, 0.02, 0.3)))
    rails = entries(spread(random, len(tied), width), tied, random.integers(3, size=len(tied)), n)
    A = laplacian_of(wires + rails + rails.T) + diagonal(spread(random, n, 3) * decades(random, -width / 2 - 3, 0))
    drain = random.integers(n, size=int(n * pick(random, (0, 0.1, 0.5, 1))))
    gate, source = (nearby(random, drain, n, 6, 0.01) for _ in "gs")
    gain = A.diagonal()[drain] * spread(random, len(drain), 3) * decades(random, -3, 0)
    A = A + entries(
        np.r_[gain, -gain, -gain, gain], np.r_[drain, drain, source, source], np.r_[gate, source, gate, source], n
    )
    driven = random.choice(n, pick(random, (0, 0, 3, n // 50, n // 8)), replace=False)
    return bordered(A, entries(1.0, np.arange(len(driven)), driven, len(driven), n)) if len(driven) else A


def power_flow(random: Random, n: int) -> Any:
    """A grid's susceptance or admittance matrix, or the Jacobian of Newton's method on it."""
    kind = random.random()
    n = n // 2 if kind > 0.5 else n
    lines = _near_tree(random, n, random.uniform(0.1, 0.6), random.uniform(2, 4))
    B = laplacian_of(lines) + diagonal(spread(random, n, 2) * (random.random(n) < 0.1) * decades(random, -3, 0))
    losses = lines.multiply(_weighted(random, lines, 1)) * decades(random, -1.2, -0.3)
    if kind <= 0.5:
        return B if kind < 0.35 else laplacian_of(losses) - 1j * B
    flows = sp.triu(lines.multiply(_weighted(random, lines, 1)) * 0.03)
    G, load = (laplacian_of(losses + flows - flows.T), np.r_[False, np.ones(n - 1, bool), random.random(n) < 0.8])
    return sp.block_array([[B, G], [-G, B @ diagonal(spread(random, n, 0.05))]], format="csr")[load][:, load]


def descriptor_system(random: Random, n: int) -> Any:
    """Small dynamic devices, such as generators and their controls, tied to a network's algebraic equations."""
    size = int(random.integers(3, 14))
    devices = max(2, n // (2 * size))
    network = power_flow(random, max(20, n // 2)).real
    m, states = network.shape[0], devices * size
    pattern = (
        (random.random((size, size)) < 2 / size) | np.diag(random.random(size) < 0.9) | np.eye(size, k=1, dtype=bool)
    )
    local = sp.kron(sp.eye_array(devices), sp.csr_array(pattern * spread(random, (size, size), 4)), "csr")
    local.data *= signs(random, local.nnz) * spread(random, local.nnz, 1)
    bus = np.repeat(random.integers(m, size=devices), size)
    ties = [
        entries(random.normal(size=states) * (random.random(states) < 0.3), np.arange(states), bus, states, m)
        for _ in "io"
    ]
    shift = sp.eye_array(states) * decades(random, -3, 1)
    A = sp.block_array([[local - shift, ties[0]], [ties[1].T, network]], format="csr")
    A.eliminate_zeros()
    return A


def frame(random: Random, n: int) -> Any:
    """Bars and beams between scattered joints, far stiffer along their axes than across."""
    freedoms = pick(random, (2, 3, 3, 6, 6))
    joints, dimension = max(12, n // freedoms), min(freedoms, 3)
    points = random.random((joints, dimension)) * spread(random, dimension, 2)
    points = points[np.argsort(points[:, np.ptp(points, axis=0).argmax()])]
    first, second = _neighbours(points, int(random.integers(3, 8)))
    axis = points[first] - points[second]
    axis = np.pad(axis / np.linalg.norm(axis, axis=1, keepdims=True), ((0, 0), (0, freedoms - dimension)))
    bars, stiffness = np.arange(len(first)), spread(random, len(first), pick(random, (0.5, 2, 4)))
    stretch = sum(
        entries(sign * axis[:, k], bars, freedoms * ends + k, len(bars), freedoms * joints)
        for sign, ends in ((1, first), (-1, second))
        for k in range(dimension)
    )
    links, mixing = entries(stiffness, first, second, joints), random.normal(size=(freedoms, freedoms))
    bending = sp.kron(laplacian_of(links + links.T), mixing @ mixing.T + np.eye(freedoms), "csr")
    A = stretch.T @ diagonal(stiffness) @ stretch + decades(random, -5, -1) * bending  # type: ignore[union-attr]
    return A + diagonal(A.diagonal() * np.where(np.arange(A.shape[0]) < 4 * freedoms, 1, 1e-9))


def queues(random: Random, n: int) -> System:
    """The balance equations of finite queues that feed one another, with the empty state's probability fixed."""
    sides = spread(random, pick(random, (2, 3, 3, 4)), 0.8)
    shape = np.maximum(2, np.rint(sides * (n / sides.prod()) ** (1 / len(sides)))).astype(int)
    states, units = np.indices(tuple(shape)).reshape(len(shape), -1), np.eye(len(shape) + 1, len(shape), dtype=int)
    moves = [units[k] - units[k - 1] for k in range(len(units))]
    moves += [-move for move in moves[:-1] if random.random() < 0.3]
    # Arrivals are the slowest. In an overloaded system the empty state would be too rare to scale by.
    rates, parts = np.sort(spread(random, len(units), decades(random, -1.5, 0))), []
    rates = np.r_[rates[0], random.permutation(rates[1:]), np.full(len(moves) - len(units), 0.1 * np.ptp(rates))]
    for move, rate in zip(moves, rates, strict=True):
        after = states + move[:, None]
        possible = np.flatnonzero(((after >= 0) & (after < shape[:, None])).all(axis=0))
        parts.append(entries(rate, possible, np.ravel_multi_index(after[:, possible], tuple(shape)), states.shape[1]))
    balance = sp.csr_array(laplacian_of(sum(parts)).T)
    return System(balance[1:, 1:], -balance[1:, [0]].toarray().ravel())


def resistors(random: Random, n: int) -> System:
    """Pores, wires or grains on a lattice or at random, with log-normal conductances, driven from side to side."""
    sides = spread(random, pick(random, (2, 3, 3)), pick(random, (0, 0.5, 1.5)))
    shape = tuple(np.maximum(2, np.rint(sides * (n / sides.prod()) ** (1 / len(sides)))).astype(int))
    points = np.indices(shape, float).reshape(len(shape), -1).T
    if random.random() < 0.4:
        points = points + random.uniform(-0.5, 0.5, points.shape)
        first, second = _neighbours(points, int(random.integers(3, 7)))
    else:
        first, second = KDTree(points).query_pairs(pick(random, (1.1, 1.1, 1.5)), output_type="ndarray").T
    kept = random.random(len(first)) < pick(random, (1, 1, 0.8, 0.6))
    conductances = random.lognormal(0, pick(random, (0.3, 1, 2, 3, 4)), len(first))
    links = entries(conductances[kept], first[kept], second[kept], len(points))
    along = points[:, random.integers(len(shape))]
    inlet, outlet = along < 0.5, along > along.max() - 1
    piece = connected_components(links, directed=False)[1]
    order = np.flatnonzero(np.isin(piece, piece[inlet]))
    order = random.permutation(order) if random.random() < 0.3 else order
    A = laplacian_of(links + links.T) + diagonal(inlet | outlet)
    return System(sp.csr_array(A)[order][:, order], 1.0 * inlet[order])


def survey(random: Random, n: int) -> System:
    """The normal equations of placing poses from measurements between them, along a path that crosses itself."""
    freedoms, dimension = pick(random, ((3, 2), (3, 2), (6, 3)))
    poses = n // freedoms
    width = poses ** (1 / dimension) * decades(random, -0.5, 0.3)
    turns = np.cumsum(random.normal(0, 0.2, (poses, dimension)), axis=0)
    points = width * np.sin(np.cumsum(np.sin(turns), axis=0) / width)
    first, second = _neighbours(points, 3)
    closing = random.random(len(first)) < decades(random, -2, -0.3)
    first, second = np.r_[np.arange(poses - 1), first[closing]], np.r_[np.arange(1, poses), second[closing]]
    blocks = np.tile(np.eye(freedoms), (len(first), 2, 1, 1)) * np.array([-1, 1])[:, None, None]
    arm = points[second] - points[first]
    blocks[:, 0, :dimension, dimension:] = (
        np.cross(arm[:, None], np.eye(3)) if dimension == 3 else arm[:, ::-1, None] * [[1], [-1]]
    )
    blocks[:, :, dimension:] *= decades(random, 0, 1.5)
    pattern = np.c_[first, second].ravel(), 2 * np.arange(len(first) + 1)
    J = sp.bsr_array((blocks.reshape(-1, freedoms, freedoms), *pattern)).tocsr()[:, freedoms:]
    return System(J.T @ J, J.T @ random.normal(size=J.shape[0]))
