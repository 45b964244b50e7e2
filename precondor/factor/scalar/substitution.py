"""Solves block by block, in place. The adjoint reads the same arrays, with the triangles exchanged."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.lanes import at
from precondor.compiled.operator import Operator, apply, bind
from precondor.cost import work
from precondor.factor.adjoint import TwoWay
from precondor.factor.factors import Determinant, Factors, Inertia, product_of, signs_of
from precondor.factor.scalar.elimination import Factor

_NO_OPERATOR = np.empty(0, np.int64)


class _Sweeps(NamedTuple):
    factor: Factor
    adjoint: bool
    cut: int  # the blocks up to the core, with it; to the factor it is an identity
    core: Any
    between: Array  # as long as the core


class ByBlocks(NamedTuple):
    """Factors of B. `core` are those of the block that `factor` left out."""

    factor: Factor
    core_block: int
    core: Factors | None

    def inverse(self) -> TwoWay:
        return _inverse(self.factor, self.core_block, self.core.inverse() if self.core else None)

    def determinant(self) -> Determinant:
        own = product_of(self.factor.inverse_pivots).reciprocal()
        return own.times(self.core.determinant()) if self.core else own

    def inertia(self) -> Inertia | None:
        return None if self.core else signs_of(self.factor.inverse_pivots)


def _inverse(factor: Factor, core_block: int, core: TwoWay | None) -> TwoWay:
    n, dtype, cut, blocks = len(factor.inverse_pivots), factor.lower.dtype, core_block + 1, len(factor.bounds) - 1
    own = slice(*factor.bounds[core_block : cut + 1].tolist()) if core else slice(0, 0)
    cost = work.scalar_solve(2 * len(factor.lower) + len(factor.coupling.values), n)

    def operator(adjoint: bool) -> Operator:
        inner = core and (core.adjoint() if adjoint else core.forward)
        state = _Sweeps(factor, adjoint, cut, inner or _NO_OPERATOR, np.empty(own.stop - own.start, dtype))
        return Operator(_bind, state, dtype, cost + (inner.work if inner else 0))

    def solve_in_place(X: Array, adjoint: bool) -> Array:
        first, second = ((cut, blocks), (0, cut)) if adjoint else ((0, cut), (cut, blocks))
        _sweep_many(factor, adjoint, X, *first)
        if core and core.solve_block:
            X[own] = core.solve_block(X[own], adjoint)
        _sweep_many(factor, adjoint, X, *second)
        return X

    in_blocks = core is None or core.solve_block is not None
    rounded = bool(core and core.rounded)
    return TwoWay(operator(False), lambda: operator(True), solve_in_place if in_blocks else None, rounded)


@sparse_kernel
def _read(value: Any, adjoint: bool) -> Any:
    return value.conjugate() if adjoint else value


@sparse_kernel
def _sweep(f: Factor, adjoint: bool, y: Array, first_block: int, end_block: int) -> None:
    (starts, below), coupling, one = f.below, f.coupling, unsigned(1)
    lower, upper = (f.upper, f.lower) if adjoint else (f.lower, f.upper)
    coupled = len(coupling.values) > 0
    for turn in range(first_block, end_block):
        block = first_block + end_block - 1 - turn if adjoint else turn
        first, end = unsigned(f.bounds[block]), unsigned(f.bounds[block + 1])
        for i in range(first, end):
            own = y[i]
            if coupled and not adjoint:
                k, stop = unsigned(coupling.starts[i]), unsigned(coupling.starts[i + one])
                while k < stop:
                    own -= coupling.values[k] * y[coupling.columns[k]]
                    k = opaque(k + one)
            y[i] = own * _read(f.inverse_pivots[i], adjoint)
            k, stop = unsigned(starts[i]), unsigned(starts[i + one])
            while k < stop:
                y[below[k]] -= _read(lower[k], adjoint) * own
                k = opaque(k + one)
        i = end
        while i > first:
            i -= one
            own, k, stop = y[i], unsigned(starts[i + one]), unsigned(starts[i])
            while k > stop:  # the nearest unknown is the last to be ready
                k = opaque(k - one)
                own -= _read(upper[k], adjoint) * y[below[k]]
            y[i] = own
            if coupled and adjoint:
                k, stop = unsigned(coupling.starts[i]), unsigned(coupling.starts[i + one])
                while k < stop:
                    y[coupling.columns[k]] -= coupling.values[k].conjugate() * own
                    k = opaque(k + one)


@kernel
def _apply(s: _Sweeps, x: Array, y: Array) -> None:
    blocks, size = len(s.factor.bounds) - 1, len(s.between)
    for i in range(len(y)):
        y[i] = x[i]
    for half in range(2):
        first, end = (s.cut, blocks) if (half == 0) == s.adjoint else (0, s.cut)
        _sweep(s.factor, s.adjoint, y, first, end)
        if size and half == 0:
            own = y[s.factor.bounds[s.cut - 1] : s.factor.bounds[s.cut]]
            apply(s.core, own, s.between)
            for i in range(size):
                own[i] = s.between[i]


@kernel
def _bind(handle: Array, state: _Sweeps, vector: Array) -> None:
    bind(handle, _apply, state, vector)


@sparse_kernel
def _subtract(X: Array, target: int, factor: Any, source: int) -> None:
    count = X.shape[1]
    changed, other = at(X, signed(target) * count), at(X, signed(source) * count)
    for c in range(count):
        changed[c] -= factor * other[c]


@kernel
def _sweep_many(f: Factor, adjoint: bool, X: Array, first_block: int, end_block: int) -> None:
    (starts, below), coupling = f.below, f.coupling
    lower, upper = (f.upper, f.lower) if adjoint else (f.lower, f.upper)
    for turn in range(first_block, end_block):
        block = first_block + end_block - 1 - turn if adjoint else turn
        first, end = signed(f.bounds[block]), signed(f.bounds[block + 1])
        for i in range(first, end):
            for k in range(coupling.starts[i], coupling.starts[i + (not adjoint)]):
                _subtract(X, i, coupling.values[k], signed(coupling.columns[k]))
            for k in range(starts[i], starts[i + 1]):
                _subtract(X, signed(below[k]), _read(lower[k], adjoint), i)
        for i in range(end - 1, first - 1, -1):
            inverse = _read(f.inverse_pivots[i], adjoint)
            for c in range(X.shape[1]):
                X[i, c] *= inverse
            for k in range(starts[i], starts[i + 1]):
                _subtract(X, i, _read(upper[k], adjoint), signed(below[k]))
            for k in range(coupling.starts[i], coupling.starts[i + adjoint]):
                _subtract(X, signed(coupling.columns[k]), coupling.values[k].conjugate(), i)
