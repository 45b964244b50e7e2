"""Finds the discrete gradient of the lowest edge elements on triangles or tetrahedra, from their matrix alone.

Relaxing A·z = 0 leaves gradients, whose values add up to zero round each face. So the faces are the triples of coupled
edges that do so in many such vectors at once. They show which edges meet at a vertex.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.lanes import at, lane_sum, load, minus_product, store, zero_lanes
from precondor.compiled.sparse import Rows, csr_of
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.errors import InputError
from precondor.matrix.canonical import Matrix, as_csr, as_matrix

_VECTORS = 16  # in single precision, one cache line
_SWEEPS = 36
_CLOSED = 0.06  # the squared sum round a face, over its least square. Chance gives that about once in 1e9 times
_FIXED_ENDS = 0.02  # of its neighbours' mean square: an edge with less joins two fixed vertices
_VANISHED = 1e-5  # of the usual square: an edge with less lies where the mass term rules
_FIXED = -1  # an edge that a boundary condition has removed
_MOST_FACES = 4  # for each edge; tetrahedra have under 2
_MOST_EDGES = 80  # at a vertex; more meet only where a boundary condition has made many vertices one
_ENTRIES_A_ROW, _POSITIVE_SHARE = (9, 20), 0.3  # on tetrahedra, where each edge points either way
_SEEDS, _REACH = 8, 3  # of a sample: its patches, and their radius
_SOFT = 0.1  # a vertex's energy, over the diagonal of its edges


class _Faces(NamedTuple):
    """Each has three directed edges: 2·e for edge e, and 2·e + 1 against it. Edge e lies in members[starts[e]:]."""

    edges: Array
    starts: Array
    members: Array


def checked_gradient(given: Any, n: int) -> Any:
    """A caller's, in CSR."""
    G = sp.csr_array(as_csr(given, square=False), copy=True)
    G.sum_duplicates()
    G.eliminate_zeros()
    if G.shape[0] != n:
        raise InputError(f"gradient has {G.shape[0]:,} rows, but A has {n:,}. Leave out the edges that A leaves out.")
    if not ((G.data == 1) | (G.data == -1)).all() or ((np.abs(G.sum(axis=1)) > 1) | (np.diff(G.indptr) > 2)).any():
        raise InputError("Each row of gradient must hold 1 at its edge's head and -1 at its tail, or just one of them.")
    return G.real.astype(np.float64)


def real_parts(matrix: Matrix) -> tuple[Rows, Rows]:
    """K and K + M, with positive diagonals, for A = ±(K ± i·M) or the same times i."""
    if not matrix.traits.is_complex:
        return (matrix.rows if matrix.diagonal[0] > 0 else matrix.rows._replace(values=-matrix.rows.values),) * 2
    sums, values = np.sum(matrix.diagonal / np.abs(matrix.diagonal)), matrix.rows.values
    K, M = np.copysign(1, sums.real) * values.real, np.copysign(1, sums.imag) * values.imag
    return matrix.rows._replace(values=K if abs(sums.real) > abs(sums.imag) else M), matrix.rows._replace(values=K + M)


def has_edge_elements(matrix: Matrix) -> bool:
    """On tetrahedra, judging by a few patches. Most other matrices are told apart at a glance."""
    if not _ENTRIES_A_ROW[0] < matrix.nnz / matrix.n < _ENTRIES_A_ROW[1]:
        return False
    sample = matrix.rows.values[:: matrix.nnz // 1000 | 1] / matrix.diagonal[0]
    if not _POSITIVE_SHARE < np.mean(sample.real > 0) < 1 - _POSITIVE_SHARE:
        return False
    patch = np.linspace(0, matrix.n - 1, _SEEDS + 2, dtype=int)[1:-1]
    for _ in range(_REACH):
        patch = np.unique(matrix.csr[patch[: matrix.n // 20]].indices)
    rows = real_parts(as_matrix(matrix.csr[patch][:, patch]))[0]
    G, K = _gradient_of(_faces_of(rows), len(patch)), csr_of(rows, len(patch))
    return int(np.count_nonzero(are_soft((G.T @ K @ G).diagonal(), G, K.diagonal()))) >= _SEEDS


def are_soft(energies: Array, gradient: Any, diagonal: Array) -> Array:
    """For each vertex. One with more energy is fixed by a boundary condition, or can be left to relaxation."""
    soft: Array = np.abs(energies) < _SOFT * (abs(gradient).T @ np.abs(diagonal))
    return soft


def found_gradient(rows: Rows, budget: Budget) -> Any:
    """In CSR. It has no columns if the unknowns are not edges."""
    n = len(rows.starts) - 1
    budget.require(4 * len(rows.values) + 300 * n, "finding the gradient")
    budget.commit(work.finding_the_gradient(len(rows.values), n), "finding the gradient")
    return _gradient_of(_faces_of(rows), n)


def _faces_of(rows: Rows) -> Array:
    """Of a real matrix with a positive diagonal, as directed edges that close, though not yet in their order."""
    n = len(rows.starts) - 1
    Z = np.random.default_rng(0).random((n, _VECTORS), np.float32) - np.float32(0.5)
    single = rows._replace(values=np.empty(len(rows.values), np.float32))
    _divide_by_diagonal(rows, single.values)
    for sweep in range(_SWEEPS):
        _relax(single, Z, sweep % 2 == 0)
    with np.errstate(all="ignore"):  # relaxation may diverge on another kind of matrix
        squares, edges = np.einsum("ij,ij->i", Z, Z), np.empty((_MOST_FACES * n, 3), np.int32)
        around = csr_of(rows._replace(values=np.ones_like(single.values)), n) @ squares / np.diff(rows.starts)
        least = np.maximum(_FIXED_ENDS * around, _VANISHED * np.quantile(squares[:: n // 1000 + 1], 0.8))
        squares[~(squares > least)] = np.nan
    return edges[: _find_faces(rows, Z, squares, np.empty(int(np.diff(rows.starts).max()), np.float32), edges)]


def _gradient_of(edges: Array, n: int) -> Any:
    """From the faces. A row has fewer than two entries where its edge ends on a fixed boundary, or was not found."""
    pairs, edges = edges[edges[:, 2] == _FIXED, :2], edges[edges[:, 2] != _FIXED]
    owners = np.repeat(np.arange(len(edges), dtype=np.int32), 3)
    by_edge = sp.csr_array((np.ones(edges.size, np.int8), (edges.ravel() >> 1, owners)), shape=(n, len(edges)))
    _put_in_order(
        _Faces(edges, by_edge.indptr, by_edge.indices),
        done := np.zeros(len(edges), np.bool_),
        np.empty(len(edges), np.int32),
    )
    edges = edges[done]
    # 2·e also stands for the head of edge e, and 2·e + 1 for its tail. Each edge of a face ends where the next begins.
    ending, beginning = (np.append(*parts) for parts in ((edges, pairs), (np.roll(edges, -1, axis=1), pairs[:, ::-1])))
    links = sp.coo_array((np.ones(len(ending), np.int8), (ending, beginning ^ 1)), (2 * n, 2 * n))
    vertex_of = connected_components(links, directed=False)[1]
    degrees = np.bincount(vertex_of)
    is_vertex = (degrees > 2) & (degrees <= _MOST_EDGES)
    ends = np.flatnonzero(is_vertex[vertex_of])
    places = ends >> 1, (np.cumsum(is_vertex) - 1)[vertex_of[ends]]
    return sp.csr_array((1.0 - 2 * (ends & 1), places), shape=(n, int(is_vertex.sum())))


@kernel
def _divide_by_diagonal(rows: Rows, values: Array) -> None:
    for i in range(len(rows.starts) - 1):
        diagonal = 1.0
        for k in range(rows.starts[i], rows.starts[i + 1]):
            diagonal = rows.values[k] if rows.columns[k] == i else diagonal
        for k in range(rows.starts[i], rows.starts[i + 1]):
            values[k] = rows.values[k] / diagonal if rows.columns[k] != i else 0


@kernel
def _relax(rows: Rows, Z: Array, forward: bool) -> None:
    z, n = at(Z, 0), len(Z)
    for step in range(n):
        i, total = step if forward else n - 1 - step, zero_lanes(z)
        for k in range(signed(rows.starts[i]), signed(rows.starts[i + 1])):
            total = minus_product(total, load(z, signed(rows.columns[k]) * _VECTORS, z), rows.values[k])
        store(z, i * _VECTORS, total, _VECTORS)


@kernel
def _dot(z: Any, e: int, f: int) -> Any:
    return -lane_sum(minus_product(zero_lanes(z), load(z, e * _VECTORS, z), load(z, f * _VECTORS, z)))


@kernel
def _find_faces(rows: Rows, Z: Array, squares: Array, dots: Array, edges: Array) -> int:
    z, count = at(Z, 0), 0
    for e in range(len(Z)):
        first, end = signed(rows.starts[e]), signed(rows.starts[e + 1])
        for k in range(first, end):
            f = signed(rows.columns[k])
            if f <= e or end - first > _MOST_EDGES:
                continue
            ef = dots[k - first] = _dot(z, e, f)
            if squares[e] + squares[f] - 2 * abs(ef) < _CLOSED * min(squares[e], squares[f]) and count < len(edges):
                edges[count, 0], edges[count, 1], edges[count, 2] = 2 * e, 2 * f + (ef > 0), _FIXED
                count += 1
            for m in range(first, k):
                g = signed(rows.columns[m])
                if g <= e:
                    continue
                eg, fg, total = dots[m - first], _dot(z, f, g), squares[e] + squares[f] + squares[g]
                # Round a face, |z_e ± z_f ± z_g|² is zero.
                alike, unlike = fg - abs(ef + eg), -fg - abs(ef - eg)
                least = min(squares[e], squares[f], squares[g])
                if total + 2 * min(alike, unlike) < _CLOSED * least and count < len(edges):
                    against = (ef + eg if alike < unlike else ef - eg) > 0
                    edges[count, 0], edges[count, 1] = 2 * e, 2 * f + against
                    edges[count, 2] = 2 * g + (against == (alike < unlike))
                    count += 1
    return count


@kernel
def _meet(faces: _Faces, f: int, g: int, apart: int) -> bool:
    """Whether two edges are one, or lie in a face that does not hold the edge `apart`."""
    for face in faces.members[faces.starts[f] : faces.starts[f + 1]]:
        a, b, c = faces.edges[face, 0] >> 1, faces.edges[face, 1] >> 1, faces.edges[face, 2] >> 1
        if (a == g or b == g or c == g) and (f == g or not (a == apart or b == apart or c == apart)):
            return True
    return False


@kernel
def _at_ends(faces: _Faces, face: int, e: int) -> tuple[int, int]:
    """The edges that the face, in its present order, has at the head of edge e and at its tail."""
    own = 0 if faces.edges[face, 0] >> 1 == e else 1 if faces.edges[face, 1] >> 1 == e else 2
    after, before = signed(faces.edges[face, (own + 1) % 3] >> 1), signed(faces.edges[face, (own + 2) % 3] >> 1)
    return (before, after) if faces.edges[face, own] & 1 else (after, before)


@kernel
def _borders_on(faces: _Faces, face: int, done: Array) -> bool:
    for side in range(3):
        e = faces.edges[face, side] >> 1
        for other in faces.members[faces.starts[e] : faces.starts[e + 1]]:
            if done[other]:
                return True
    return False


@kernel
def _put_in_order(faces: _Faces, done: Array, queue: Array) -> None:
    """Breadth first. Two faces on one edge agree if their edges at the same end of it meet in a third face.

    A face for which that settles nothing is not done.
    """
    head = tail = 0
    for root in range(len(done)):
        if not (done[root] or _borders_on(faces, root, done)):
            done[root], queue[tail], tail = True, root, tail + 1
        while head < tail:
            face, head = signed(queue[head]), head + 1
            for side in range(3):
                e = signed(faces.edges[face, side] >> 1)
                f, g = _at_ends(faces, face, e)
                for other in faces.members[faces.starts[e] : faces.starts[e + 1]]:
                    if not done[other]:
                        u, v = _at_ends(faces, signed(other), e)
                        agrees = _meet(faces, f, u, e) or _meet(faces, g, v, e)
                        if agrees != (_meet(faces, f, v, e) or _meet(faces, g, u, e)):
                            if not agrees:
                                faces.edges[other, 1], faces.edges[other, 2] = (
                                    faces.edges[other, 2],
                                    faces.edges[other, 1],
                                )
                            done[other], queue[tail], tail = True, other, tail + 1
