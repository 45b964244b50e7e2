"""A Schur complement, as what is left of a supernodal factorisation that stops before its last unknowns."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.compiled.sparse import rows_of
from precondor.cost.budget import Budget
from precondor.factor import strict
from precondor.factor.analysis import Analysis
from precondor.factor.arrangement import Arrangement
from precondor.factor.graph import graph_of, uncompressed
from precondor.factor.matching import match
from precondor.factor.pairing import scaled_by_matching, weak_unknowns
from precondor.factor.supernodal.factor import Factor, Form, Room
from precondor.factor.supernodal.factorisation import STRICT, Task, factors_of
from precondor.factor.supernodal.ldu import LDU
from precondor.factor.supernodal.panels import layout_of
from precondor.factor.tree import tree_of
from precondor.matrix.canonical import Matrix, as_matrix


class Complement(NamedTuple):
    """The `factors` invert the eliminated block, and give zero for the other unknowns."""

    dense: Array
    factors: LDU


def complement_of(matrix: Matrix, keep: Array, threads: int) -> Complement:
    """Some unknowns must be kept, and some not."""
    form, n, inner = strict.form_of(matrix), matrix.n, matrix.n - len(keep)
    how = _arrangement(matrix, keep, form, threads)
    # A chain through the kept unknowns, glued together, makes them the last supernode.
    is_kept = np.arange(n) >= inner
    chain = sp.diags_array(is_kept[:-1].astype(np.int8), offsets=1, shape=(n, n), dtype=np.int8)
    pattern = strict.with_diagonal(matrix)[how.rows][:, how.columns] + chain
    graph = graph_of(rows_of(pattern.astype(matrix.dtype)))
    layout, order = layout_of(uncompressed(graph), tree_of(graph, np.arange(n, dtype=np.int32)), is_kept)
    task = Task(matrix.rows, how.reordered(order), layout, form, Room(), threads, STRICT, len(keep))
    factors = factors_of(task, False, Budget())
    dense = _left_over(factors.factor, layout.panels, inner, len(keep))
    dense /= how.row_scale[keep][:, None]
    dense /= how.column_scale[keep]
    return Complement(dense, factors)


def _arrangement(matrix: Matrix, keep: Array, form: Form, threads: int) -> Arrangement:
    """The eliminated block is ordered by itself. If its diagonal is weak, only all of A shows what a good pivot is."""
    others = np.delete(np.arange(matrix.n, dtype=np.int32), keep)
    block = as_matrix(matrix.csr[others][:, others])
    plan = strict.analyse(block, form, Analysis(), threads)
    own, first = plan.arrangement, plan.request.arrangement
    rows, columns = (np.concatenate((others[order], keep), dtype=np.int32) for order in own[:2])
    if form is Form.GENERAL and first.moves_columns:
        return Arrangement(rows, columns, *match(matrix, Budget())[1:])
    if form is not Form.GENERAL and weak_unknowns(block, first.row_scale).any():
        return scaled_by_matching(matrix, Budget())._replace(rows=rows, columns=columns)
    row_scale, column_scale = np.zeros((2, matrix.n))
    row_scale[others], column_scale[others] = (scale * 2.0 ** (-block.exponent / 2) for scale in own[2:])
    sizes = abs(matrix.csr)
    largest = (sizes[keep] * column_scale).max(axis=1), (sizes[:, keep].T * row_scale).max(axis=1)
    for scale, sparse in zip((row_scale, column_scale), largest, strict=True):
        couplings = sparse.toarray().ravel()
        scale[keep] = 1 / np.where(couplings > 1e-150, couplings, 1)
    return Arrangement(rows, columns, row_scale, column_scale if form is Form.GENERAL else row_scale)


def _left_over(factor: Factor, planned: Array, inner: int, kept: int) -> Array:
    dense = np.zeros((kept, kept), factor.values.dtype)
    for slot, width, summed, height, below, lower, upper in factor.panels[planned["first"][1:] > inner].tolist():
        own = factor.names[0, slot + width : slot + summed].astype(int) - inner
        later = factor.rows[below + summed : below + height].astype(int) - inner
        left, above = (
            factor.values[at:][: summed * height].reshape(summed, height)[width:, width:] for at in (lower, upper)
        )
        square = left[:, : len(own)].T
        if factor.halves == 1:
            above = above.conj() if factor.hermitian else above
            square = np.tril(square) + np.triu(above[:, : len(own)], 1)
        dense[np.ix_(own, own)] = square
        dense[np.ix_(later, own)], dense[np.ix_(own, later)] = left[:, len(own) :].T, above[:, len(own) :]
    if factor.hermitian:
        np.fill_diagonal(dense, dense.diagonal().real)
    return dense
