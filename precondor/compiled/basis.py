"""Sweeps over a Krylov basis: four vectors at a time, in strips that keep the other operands in cache."""

import math

from precondor.compiled.jit import Array, kernel
from precondor.compiled.vectors import squared

_STRIP = 1024


@kernel
def project(basis: Array, count: int, w: Array, v: Array, on_w: Array, on_v: Array) -> None:
    """on_w = Vᴴw and on_v = Vᴴv, for the first `count` vectors, in one sweep. Both have three spare places."""
    for k in range(count + 3):
        on_w[k] = on_v[k] = 0
    last = count - 1
    for start in range(0, len(w), _STRIP):
        strip = slice(start, min(start + _STRIP, len(w)))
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
            for offset, (with_w, with_v) in enumerate(((aw, av), (bw, bv), (cw, cv), (dw, dv))):
                on_w[k + offset] += with_w
                on_v[k + offset] += with_v


@kernel
def subtract(basis: Array, count: int, weights: Array, w: Array) -> float:
    """w -= V·weights, over the first `count` vectors. Returns ‖w‖."""
    total = 0.0
    for start in range(0, len(w), _STRIP):
        strip = slice(start, min(start + _STRIP, len(w)))
        ws = w[strip]
        for k in range(0, count - 3, 4):
            a, b, c, d = basis[k, strip], basis[k + 1, strip], basis[k + 2, strip], basis[k + 3, strip]
            p, q, r, s = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            for i in range(len(ws)):
                ws[i] -= p * a[i] + q * b[i] + r * c[i] + s * d[i]
        for k in range(count - count % 4, count):
            a, p = basis[k, strip], weights[k]
            for i in range(len(ws)):
                ws[i] -= p * a[i]
        for i in range(len(ws)):
            total += squared(ws[i])
    return math.sqrt(total)
