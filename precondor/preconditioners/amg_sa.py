"""Smoothed-aggregation multigrid."""

import functools
from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows, rows_of
from precondor.factor.adjoint import TwoWay
from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.multigrid import aggregation
from precondor.multigrid.advection import flow_sign
from precondor.multigrid.coarsening import Scheme
from precondor.multigrid.components import Components, components_of, node_by_node
from precondor.multigrid.descent import Choices, build
from precondor.multigrid.numbering import numbered
from precondor.preconditioners import multigrid
from precondor.preconditioners.base import Setup, require_nonzero_diagonal

STRENGTH = Parameter("strength", 0.3, (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8))


def set_up(setup: Setup) -> Preconditioned:
    matrix = setup.matrix
    require_nonzero_diagonal(matrix)

    def components() -> Components:
        return node_by_node(matrix.n, setup.blocks) if setup.block_size else components_of(matrix.rows, setup.blocks)

    modes = None if setup.near_null is None else _modes(setup.near_null, matrix.dtype)
    return multigrid.system(setup, "amg_sa", components, _scheme(matrix.rows, matrix.diagonal, setup), modes)


def aggregation_cycle(A: Any, setup: Setup) -> TwoWay:
    """For a part of the matrix, in sorted CSR."""
    rows = rows_of(A)
    choices = Choices(numbered(rows, components_of(rows, 1), setup.budget))
    hierarchy = build(rows, None, _scheme(rows, A.diagonal(), setup), choices, setup.team, setup.budget)
    return hierarchy.inverse(multigrid.sweeps_of(setup))


def _scheme(rows: Rows, diagonal: Array, setup: Setup) -> Scheme:
    symmetric = setup.matrix.traits.hermitian
    sign = 0.0 if symmetric else flow_sign(rows, diagonal)
    return Scheme(functools.partial(aggregation.coarsen, STRENGTH.chosen(setup.choices), bool(sign)), symmetric, sign)


def _modes(near_null: Array, dtype: Any) -> Array:
    if near_null.dtype.kind == "c" and dtype.kind != "c":
        near_null = np.hstack([near_null.real, near_null.imag])
    return np.array(near_null / np.abs(near_null).max(axis=0).clip(1e-300), dtype, order="C")
