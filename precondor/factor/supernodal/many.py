"""Solves with a supernodal factor for many right-hand sides at once. The values of one unknown lie side by side."""

from typing import Any

from precondor.compiled.blas import LOWER, PLAIN, RIGHT, TRANSPOSED, UNIT, Blas, fortran
from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.lanes import at
from precondor.factor.supernodal.factor import INVERSE_BELOW, INVERSE_DIAGONAL, Factor


@kernel
def _copy(source: Any, target: Any, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@kernel
def _forward(f: Factor, half: int, x: Any, count: int, front: Any, blas: Blas) -> None:
    for p in range(len(f.panels) - 1):
        first, width, height = signed(f.panels[p].first), signed(f.panels[p].width), signed(f.panels[p].height)
        a, rows = at(f.values, half * f.panels[-1].values + f.panels[p].values), at(f.rows, f.panels[p].rows)
        for t in range(width):
            _copy(at(x, f.moved[half, first + t] * count), at(front, t * count), count)
        fortran(blas.trsm, (RIGHT, LOWER, TRANSPOSED, UNIT, count, width, 1.0, a, height, front, count))
        _copy(front, at(x, first * count), width * count)
        below, rest = height - width, at(front, width * count)
        fortran(
            blas.gemm,
            (PLAIN, TRANSPOSED, count, below, width, 1.0, front, count, at(a, width), height, 0.0, rest, count),
        )
        for i in range(width, height):
            own, change = at(x, rows[i] * count), at(front, i * count)
            for k in range(count):
                own[k] -= change[k]


@kernel
def _backward(f: Factor, half: int, x: Any, count: int, front: Any, blas: Blas) -> None:
    for p in range(len(f.panels) - 2, -1, -1):
        first, width, height = signed(f.panels[p].first), signed(f.panels[p].width), signed(f.panels[p].height)
        a, rows = at(f.values, half * f.panels[-1].values + f.panels[p].values), at(f.rows, f.panels[p].rows)
        for i in range(height):
            _copy(at(x, rows[i] * count), at(front, i * count), count)
        below, rest = height - width, at(front, width * count)
        fortran(
            blas.gemm, (PLAIN, PLAIN, count, width, below, -1.0, rest, count, at(a, width), height, 1.0, front, count)
        )
        fortran(blas.trsm, (RIGHT, LOWER, PLAIN, UNIT, count, width, 1.0, a, height, front, count))
        for t in range(width):
            _copy(at(front, t * count), at(x, f.moved[half, first + t] * count), count)


@kernel
def substitute(f: Factor, transposed: bool, x: Array, front: Array, blas: Blas) -> None:
    """x = B⁻¹x or B⁻ᵀx; but the conjugate of B⁻¹x if B is complex and Hermitian."""
    n, count = x.shape
    half, d, e = (f.halves - 1) * transposed, f.pivots[INVERSE_DIAGONAL], f.pivots[INVERSE_BELOW]
    _forward(f, half, at(x, 0), count, at(front, 0), blas)
    i = 0
    while i < n:
        own, beside, above = at(x, i * count), at(x, (i + 1) * count), e[i].conjugate() if f.hermitian else e[i]
        for k in range(count if above == 0 else 0):
            own[k] *= d[i]
        for k in range(0 if above == 0 else count):
            own[k], beside[k] = d[i] * own[k] + above * beside[k], e[i] * own[k] + d[i + 1] * beside[k]
        i += 1 + (above != 0)
    for k in range(x.size if f.hermitian else 0):
        at(x, 0)[k] = at(x, 0)[k].conjugate()
    _backward(f, f.halves - 1 - half, at(x, 0), count, at(front, 0), blas)
