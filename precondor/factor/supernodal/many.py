"""Solves with a supernodal factor for many right-hand sides at once. The values of one unknown lie side by side."""

from typing import Any

import numpy as np

from precondor.compiled.blas import LOWER, PLAIN, RIGHT, TRANSPOSED, UNIT, Blas, blas_for, fortran, serial_blas
from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.lanes import at
from precondor.factor.supernodal.factor import INVERSE_BELOW, INVERSE_DIAGONAL, Factor


def substitute(f: Factor, transposed: bool, X: Array, Y: Array) -> None:
    """X = B⁻¹X or B⁻ᵀX; but the conjugate of B⁻¹X if B is complex and Hermitian. Y has a row for each slot."""
    half = (f.halves - 1) * transposed
    with serial_blas():
        _forward(f, half, X, Y, _front(f, X), blas_for(X.dtype))
    _divide(f, Y)
    back_substitute(f, f.halves - 1 - half, X, Y)


def back_substitute(f: Factor, half: int, X: Array, Y: Array) -> None:
    """X = L⁻ᵀY, or U⁻¹Y for the upper half."""
    with serial_blas():
        _backward(f, half, X, Y, _front(f, X), blas_for(X.dtype))


def _front(f: Factor, X: Array) -> Array:
    return np.empty((f.panels["height"].max(), X.shape[1]), X.dtype)


@kernel
def _copy(source: Any, target: Any, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@kernel
def _row(f: Factor, half: int, p: int, i: int, X: Array) -> Any:
    panel = f.panels[p]
    return at(X, (f.names[half, panel.slot + i] if i < panel.summed else f.rows[panel.rows + i]) * X.shape[1])


@kernel
def _forward(f: Factor, half: int, X: Array, Y: Array, front: Array, blas: Blas) -> None:
    count, top = X.shape[1], at(front, 0)
    for p, panel in enumerate(f.panels):
        width, height, a = signed(panel.width), signed(panel.height), at(f.values, panel.upper if half else panel.lower)
        for t in range(width):
            _copy(_row(f, half, p, t, X), at(top, t * count), count)
        fortran(blas.trsm, (RIGHT, LOWER, TRANSPOSED, UNIT, count, width, 1.0, a, height, top, count))
        _copy(top, at(Y, panel.slot * count), width * count)
        below, rest = height - width, at(top, width * count)
        fortran(
            blas.gemm, (PLAIN, TRANSPOSED, count, below, width, 1.0, top, count, at(a, width), height, 0.0, rest, count)
        )
        for i in range(width, height if width else 0):
            own, change = _row(f, half, p, i, X), at(top, i * count)
            for k in range(count):
                own[k] -= change[k]


@kernel
def _backward(f: Factor, half: int, X: Array, Y: Array, front: Array, blas: Blas) -> None:
    count, top = X.shape[1], at(front, 0)
    for p in range(len(f.panels) - 1, -1, -1):
        panel = f.panels[p]
        width, height, a = signed(panel.width), signed(panel.height), at(f.values, panel.upper if half else panel.lower)
        _copy(at(Y, panel.slot * count), top, width * count)
        for i in range(width, height):
            _copy(_row(f, half, p, i, X), at(top, i * count), count)
        below, rest = height - width, at(top, width * count)
        fortran(
            blas.gemm, (PLAIN, PLAIN, count, width, below, -1.0, rest, count, at(a, width), height, 1.0, top, count)
        )
        fortran(blas.trsm, (RIGHT, LOWER, PLAIN, UNIT, count, width, 1.0, a, height, top, count))
        for t in range(width):
            _copy(at(top, t * count), _row(f, half, p, t, X), count)


@kernel
def _divide(f: Factor, Y: Array) -> None:
    """By D; and then conjugates, if B is complex and Hermitian."""
    count, d, e = Y.shape[1], f.pivots[INVERSE_DIAGONAL], f.pivots[INVERSE_BELOW]
    i = 0
    while i < len(Y):
        own, beside, above = at(Y, i * count), at(Y, (i + 1) * count), e[i].conjugate() if f.hermitian else e[i]
        for k in range(count if above == 0 else 0):
            own[k] *= d[i]
        for k in range(0 if above == 0 else count):
            own[k], beside[k] = d[i] * own[k] + above * beside[k], e[i] * own[k] + d[i + 1] * beside[k]
        i += 1 + (above != 0)
    for k in range(Y.size if f.hermitian else 0):
        at(Y, 0)[k] = at(Y, 0)[k].conjugate()
