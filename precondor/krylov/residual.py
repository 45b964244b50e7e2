"""b - Ax, once as the caller would compute it and once without its rounding errors."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from precondor.compiled.jit import Array, intrinsic, strict_kernel, unsigned
from precondor.compiled.sparse import Rows


class Sizes(NamedTuple):
    """Of r, and of the terms |A||x| + |b| that it is summed from. `scaled` has each row times its scale."""

    plain: float
    scaled: float
    terms_plain: float
    terms_scaled: float
    backward_error: float
    largest_x: float  # infinite if x holds a NaN
    peak: float  # the largest scaled entries
    peak_terms: float


@strict_kernel
def _magnitude(value: Any) -> Any:
    return abs(value.real) if value.imag == 0 else math.sqrt(value.real**2 + value.imag**2)


@strict_kernel
def plain_residual(
    starts: Array, columns: Array, values: Array, row_scale: Array, b: Array, x: Array, r: Array
) -> tuple[float, ...]:
    """Rounds as SciPy's `b - A @ x` does, so that a caller who checks our answer finds the same.

    The rows come flat, and so do the `Sizes`, since records take microseconds to pass.
    """
    plain = scaled = terms_plain = terms_scaled = backward_error = largest_x = peak = peak_terms = 0.0
    for i in range(len(r)):
        total, terms = x.dtype.type(0), _magnitude(b[i])
        for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            term = values[k] * x[columns[k]]
            total += term
            terms += _magnitude(term)
        r[i] = b[i] - total
        size, size_of_x = _magnitude(r[i]), abs(x[i])
        plain += size**2
        scaled += (row_scale[i] * size) ** 2
        terms_plain += terms**2
        terms_scaled += (row_scale[i] * terms) ** 2
        peak, peak_terms = max(peak, row_scale[i] * size), max(peak_terms, row_scale[i] * terms)
        if size > backward_error * terms and terms > 0:
            backward_error = size / terms
        if not size_of_x <= largest_x:
            largest_x = size_of_x if size_of_x == size_of_x else math.inf
    norms = math.sqrt(plain), math.sqrt(scaled), math.sqrt(terms_plain), math.sqrt(terms_scaled)
    return (*norms, backward_error, largest_x, peak, peak_terms)


@strict_kernel
def add_terms(rows: Rows, x: Array, terms: Array) -> None:
    """terms += |A||x|."""
    starts, columns, values = rows
    for i in range(len(terms)):
        for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            terms[i] += abs(values[k] * x[columns[k]])


def exact_residual(rows: Rows, b: Array, x: Array) -> Array:
    """As if computed in twice the precision, and then rounded (Ogita, Rump and Oishi, 2005)."""
    r, lost, values = b.copy(), np.zeros_like(b), rows.values
    pattern = rows.starts, rows.columns
    if b.dtype.kind == "c":
        _subtract_exactly(*pattern, values.real, x.real, 1.0, r.real, lost.real)
        _subtract_exactly(*pattern, values.imag, x.imag, -1.0, r.real, lost.real)
        _subtract_exactly(*pattern, values.real, x.imag, 1.0, r.imag, lost.imag)
        _subtract_exactly(*pattern, values.imag, x.real, 1.0, r.imag, lost.imag)
    else:
        _subtract_exactly(*pattern, values, x, 1.0, r, lost)
    with np.errstate(all="ignore"):
        r += lost
    return r


@intrinsic
def _fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""
    return types.float64(*[types.float64] * 3), lambda context, builder, _, values: builder.fma(*values)


@strict_kernel
def _subtract_exactly(
    starts: Array, columns: Array, values: Array, x: Array, sign: float, r: Array, lost: Array
) -> None:
    """r + lost -= sign·A·x. A fused product and Knuth's sum each yield what rounding dropped."""
    for i in range(len(r)):
        total, dropped = r[i], lost[i]
        for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            a, c = -sign * values[k], x[columns[k]]
            product = a * c
            before, total = total, total + product
            added = total - before
            dropped += _fused(a, c, -product) + ((before - (total - added)) + (product - added))
        r[i], lost[i] = total, dropped
