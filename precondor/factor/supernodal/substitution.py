"""Solves with a supernodal factor, either way round. The vectors are in double precision, whatever the factor's."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.operator import Operator, bind
from precondor.factor.supernodal.elimination import Factor


class _Sweeps(NamedTuple):
    factor: Factor
    adjoint: bool
    front: Array


def inverse_operator(factor: Factor, dtype: Any, work: float, adjoint: bool) -> Operator:
    front = np.empty(int(factor.panels["height"].max()) + 4, dtype)
    return Operator(_bind, _Sweeps(factor, adjoint and not factor.hermitian, front), dtype, work)


@kernel
def _forward(f: Factor, half: int, x: Array, front: Array) -> None:
    values, moved = f.values[half * f.panels[-1].values :], f.moved[half]
    for panel in f.panels[:-1]:
        first, width, height = unsigned(panel.first), unsigned(panel.width), unsigned(panel.height)
        one, two, three, four = unsigned(1), unsigned(2), unsigned(3), unsigned(4)
        for t in range(width):
            front[t] = x[moved[first + t]]
        for i in range(width, height):
            front[i] = 0
        t = unsigned(0)
        while t + four <= width:
            a = values[unsigned(panel.values) + t * height :]
            b, c, d = a[height:], a[two * height :], a[three * height :]
            p = front[t]
            q = front[t + one] = front[t + one] - p * a[t + one]
            r = front[t + two] = front[t + two] - p * a[t + two] - q * b[t + two]
            s = front[t + three] = front[t + three] - p * a[t + three] - q * b[t + three] - r * c[t + three]
            t += four
            for i in range(t, height):
                front[i] -= (p * a[i] + q * b[i]) + (r * c[i] + s * d[i])
        while t < width:
            a, p = values[unsigned(panel.values) + t * height :], front[t]
            t += one
            for i in range(t, height):
                front[i] -= p * a[i]
        rows = f.rows[panel.rows :]
        for t in range(width):
            x[first + t] = front[t]
        for i in range(width, height):
            x[rows[i]] += front[i]


@kernel
def _backward(f: Factor, half: int, x: Array, front: Array) -> None:
    values, moved = f.values[half * f.panels[-1].values :], f.moved[half]
    for panel in f.panels[-2::-1]:
        first, width, height = unsigned(panel.first), unsigned(panel.width), unsigned(panel.height)
        one, two, three, four = unsigned(1), unsigned(2), unsigned(3), unsigned(4)
        rows = f.rows[panel.rows :]
        for i in range(height):
            front[i] = x[rows[i]]
        t = width
        while t & three:
            a, p = values[unsigned(panel.values) + (t - one) * height :], x.dtype.type(0)
            for i in range(t, height):
                p += a[i] * front[i]
            t -= one
            front[t] -= p
        while t:
            a = values[unsigned(panel.values) + (t - four) * height :]
            b, c, d = a[height:], a[two * height :], a[three * height :]
            p = q = r = s = x.dtype.type(0)
            for i in range(t, height):
                p += a[i] * front[i]
                q += b[i] * front[i]
                r += c[i] * front[i]
                s += d[i] * front[i]
            t -= four
            s = front[t + three] = front[t + three] - s
            r = front[t + two] = front[t + two] - r - s * c[t + three]
            q = front[t + one] = front[t + one] - q - s * b[t + three] - r * b[t + two]
            front[t] -= p + s * a[t + three] + r * a[t + two] + q * a[t + one]
        for t in range(width):
            x[moved[first + t]] = front[t]


@kernel
def _conjugate(x: Array, wanted: bool) -> None:
    for i in range(len(x) if wanted else 0):
        x[i] = x[i].conjugate()


@kernel
def _apply(state: _Sweeps, b: Array, x: Array) -> None:
    """B⁻ᴴb is the conjugate of B⁻ᵀ·conj(b), and Bᵀ has the two halves exchanged."""
    f = state.factor
    half, d, e = (f.halves - 1) * state.adjoint, f.pivots[2], f.pivots[3]
    for i in range(len(x)):
        x[i] = b[i].conjugate() if state.adjoint else b[i]
    _forward(f, half, x, state.front)
    carried = x.dtype.type(0)
    for i in range(len(x)):
        own, beside = x[i], x[min(i + 1, len(x) - 1)]
        x[i] = carried + d[i] * own + (e[i].conjugate() if f.hermitian else e[i]) * beside
        carried = e[i] * own
    _conjugate(x, f.hermitian)
    _backward(f, f.halves - 1 - half, x, state.front)
    _conjugate(x, f.hermitian or state.adjoint)


@kernel
def _bind(handle: Array, state: _Sweeps, vector: Array) -> None:
    bind(handle, _apply, state, vector)
