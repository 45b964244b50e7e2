"""Sweeps over a Krylov basis: four vectors at a time, in strips that keep the other operands in cache.

The basis may be stored in single precision. The arithmetic is always double.
"""

from typing import Any

import numpy as np

from precondor.compiled.hints import wide_vectors
from precondor.compiled.jit import Array, kernel
from precondor.compiled.team import span
from precondor.compiled.vectors import squared

_STRIP = 4096
_PAGE, _LINE = 4096, 64


def basis_bytes(count: int, n: int, dtype: Any) -> int:
    """Rows begin on cache lines, and are padded so that they do not compete for the same cache sets."""
    size = np.dtype(dtype).itemsize
    row = -(-n * size // _LINE) * _LINE
    if row > _PAGE:
        row += (5 * _LINE - row) % (_PAGE // 4)
    return int(count * row + _LINE)


def empty_basis(count: int, n: int, dtype: Any, space: Array | None = None) -> Array:
    size = basis_bytes(count, n, dtype)
    raw = np.empty(size, np.uint8) if space is None else space
    skip = -raw.__array_interface__["data"][0] % _LINE
    basis: Array = raw[skip : skip + size - _LINE].view(dtype).reshape(count, -1)
    return basis


@kernel
def project(basis: Array, count: int, w: Array, v: Array, sums: Array, part: int, parts: int) -> None:
    """This part's share of Vᴴw and Vᴴv, interleaved in its row of `sums`, which has six spare places."""
    wide_vectors()
    mine, out, last = span(len(w), part, parts), sums[part], count - 1
    for k in range(2 * count + 6):
        out[k] = 0
    for start in range(mine.start, mine.stop, _STRIP):
        strip = slice(start, min(start + _STRIP, mine.stop))
        ws, vs = w[strip], v[strip]
        for k in range(0, count, 4):
            a, b = basis[k, strip], basis[min(k + 1, last), strip]
            c, d = basis[min(k + 2, last), strip], basis[min(k + 3, last), strip]
            aw = bw = cw = dw = av = bv = cv = dv = w.dtype.type(0)
            for i in range(len(ws)):
                aw += a[i].conjugate() * ws[i]
                bw += b[i].conjugate() * ws[i]
                cw += c[i].conjugate() * ws[i]
                dw += d[i].conjugate() * ws[i]
                av += a[i].conjugate() * vs[i]
                bv += b[i].conjugate() * vs[i]
                cv += c[i].conjugate() * vs[i]
                dv += d[i].conjugate() * vs[i]
            for offset, value in enumerate((aw, av, bw, bv, cw, cv, dw, dv)):
                out[2 * k + offset] += value


@kernel
def subtract(basis: Array, count: int, weights: Array, w: Array, sums: Array, part: int, parts: int) -> None:
    """w -= V·weights on this part's share, leaving its share of ‖w‖² in `sums`. `weights` ends in three zeros.

    It runs backwards, to begin with what `project` left in the cache.
    """
    wide_vectors()
    mine, last = span(len(w), part, parts), count - 1
    total = 0.0
    for start in range(mine.start + (mine.stop - mine.start - 1) // _STRIP * _STRIP, mine.start - 1, -_STRIP):
        strip = slice(start, min(start + _STRIP, mine.stop))
        ws = w[strip]
        for k in range(last - last % 4, -1, -4):
            a, b = basis[k, strip], basis[min(k + 1, last), strip]
            c, d = basis[min(k + 2, last), strip], basis[min(k + 3, last), strip]
            p, q, r, s = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            for i in range(len(ws)):
                ws[i] -= p * a[i] + q * b[i] + r * c[i] + s * d[i]
        for i in range(len(ws)):
            total += squared(ws[i])
    sums[part, 0] = total


@kernel
def store(basis: Array, j: int, scale: float, w: Array, v: Array, part: int, parts: int) -> None:
    """Basis vector j becomes scale·w, and v a double-precision copy of it as it was stored."""
    wide_vectors()
    mine = span(len(w), part, parts)
    stored, w, v = basis[j, mine], w[mine], v[mine]
    for i in range(len(w)):
        stored[i] = rounded = basis.dtype.type(scale * w[i])
        v[i] = rounded
