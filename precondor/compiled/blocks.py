"""Dense kernels on blocks of vectors, one vector to a row, and on their small Gram matrices."""

import math

from precondor.compiled.jit import Array, kernel
from precondor.compiled.vectors import squared


@kernel
def add_products(X: Array, rows: int, Y: Array, columns: int, strip: slice, out: Array, lower: bool) -> None:
    """out[i, j] += xᵢᴴyⱼ over the strip. `out` has three spare rows and a spare column."""
    for i in range(0, rows, 4):
        a, b = X[i, strip], X[min(i + 1, rows - 1), strip]
        c, d = X[min(i + 2, rows - 1), strip], X[min(i + 3, rows - 1), strip]
        for j in range(0, min(i + 4, columns) if lower else columns, 2):
            u, v = Y[j, strip], Y[min(j + 1, columns - 1), strip]
            au = bu = cu = du = av = bv = cv = dv = X.dtype.type(0)
            for t in range(len(u)):
                au += a[t].conjugate() * u[t]
                bu += b[t].conjugate() * u[t]
                cu += c[t].conjugate() * u[t]
                du += d[t].conjugate() * u[t]
                av += a[t].conjugate() * v[t]
                bv += b[t].conjugate() * v[t]
                cv += c[t].conjugate() * v[t]
                dv += d[t].conjugate() * v[t]
            for place, value in enumerate((au, av, bu, bv, cu, cv, du, dv)):
                out[i + place // 2, j + place % 2] += value


@kernel
def subtract_combinations(X: Array, rows: int, weights: Array, Y: Array, columns: int, strip: slice) -> None:
    """yⱼ -= Σᵢ weights[i, j]·xᵢ over the strip."""
    for j in range(columns):
        y = Y[j, strip]
        for i in range(0, rows - 3, 4):
            a, b, c, d = X[i, strip], X[i + 1, strip], X[i + 2, strip], X[i + 3, strip]
            p, q, r, s = weights[i, j], weights[i + 1, j], weights[i + 2, j], weights[i + 3, j]
            for t in range(len(y)):
                y[t] -= p * a[t] + q * b[t] + r * c[t] + s * d[t]
        for i in range(rows - rows % 4, rows):
            a, p = X[i, strip], weights[i, j]
            for t in range(len(y)):
                y[t] -= p * a[t]


@kernel
def clear(small: Array) -> None:
    for i in range(small.shape[0]):
        for j in range(small.shape[1]):
            small[i, j] = 0


@kernel
def cholesky(G: Array, size: int, floors: Array, period: int, L: Array) -> bool:
    """G = LLᴴ from G's lower triangle, passing over dependent vectors. True if a pivot was clearly negative.

    Vector j gets a zero column if its pivot is not above floors[j], or if vector j - period got one.
    """
    negative = False
    for j in range(size):
        pivot = G[j, j].real
        for t in range(j):
            pivot -= squared(L[j, t])
        orphan = j >= period and L[j - period, j - period] == 0
        negative |= not orphan and pivot < -1e6 * floors[j]
        root = math.sqrt(pivot) if pivot > floors[j] and not orphan else 0.0
        L[j, j] = root
        for i in range(j + 1, size):
            entry = G[i, j]
            for t in range(j):
                entry -= L[i, t] * L[j, t].conjugate()
            L[i, j] = entry / root if root else 0
    return negative


@kernel
def solve_lower(L: Array, size: int, B: Array, columns: int) -> None:
    """B = L⁻¹B, with zeros for the vectors that `cholesky` passed over."""
    for i in range(size):
        for t in range(i):
            for j in range(columns):
                B[i, j] -= L[i, t] * B[t, j]
        for j in range(columns):
            B[i, j] = B[i, j] / L[i, i].real if L[i, i] != 0 else 0


@kernel
def solve_upper(L: Array, size: int, B: Array, columns: int) -> None:
    """B = L⁻ᴴB, likewise."""
    for i in range(size - 1, -1, -1):
        for t in range(i + 1, size):
            for j in range(columns):
                B[i, j] -= L[t, i].conjugate() * B[t, j]
        for j in range(columns):
            B[i, j] = B[i, j] / L[i, i].real if L[i, i] != 0 else 0
