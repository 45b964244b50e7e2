"""L·D·U of the square at the top of a panel, in place.

Rook pivoting (Ashcraft, Grimes and Lewis, 1998) bounds L and U, so a pivot can still be changed afterwards. One of
size `tiny` or less has nothing beside it, and is passed over.
"""

from typing import Any, NamedTuple

from precondor.compiled.jit import kernel, signed
from precondor.compiled.lanes import as_entry, at

_THRESHOLD = 0.25  # of the largest entry in a pivot's row and column of the square


class Panel(NamedTuple):
    """Pointers, but for the sizes. In a symmetric panel, `upper` is `lower` and `columns` is `rows`."""

    lower: Any
    upper: Any  # transposed
    width: int
    height: int
    rows: Any  # follow the exchanges
    columns: Any
    diagonal: Any  # of D
    below: Any


@kernel
def size_of(value: Any) -> Any:
    return abs(value.real) + abs(value.imag)


@kernel
def mirrored(value: Any, hermitian: bool) -> Any:
    return value.conjugate() if hermitian else value


@kernel
def inverse_of_pair(first: Any, second: Any, below: Any, hermitian: bool) -> tuple[Any, Any, Any]:
    """Its diagonal, and the entry below. The quotients keep the determinant from underflowing."""
    inverse = 1 / below
    other = mirrored(inverse, hermitian)
    scale = 1 / (first * inverse * second * other - 1)
    return second * other * inverse * scale, first * other * inverse * scale, -other * scale


@kernel
def _swap(a: Any, i: int, j: int, step: int, count: int) -> None:
    for k in range(0, count * step, step):
        a[i + k], a[j + k] = a[j + k], a[i + k]


@kernel
def _largest(a: Any, step: int, first: int, end: int, largest: float, where: int) -> tuple[float, int]:
    """The larger of `largest` and the entries a[k·step], and its k."""
    for k in range(first, end):
        if size_of(a[k * step]) > largest:
            largest, where = size_of(a[k * step]), k
    return largest, where


@kernel
def _subtract(y: Any, x: Any, factor: Any, first: int, end: int) -> None:
    for i in range(first, end):
        y[i] -= x[i] * factor


@kernel
def factorise_symmetric(panel: Panel, hermitian: bool, tiny: float) -> None:
    a, _, width, height, moved, _, d, e = panel
    t, one = signed(0), signed(1)
    while t < width:
        j, rival, largest, pair = t, t, 0.0, False
        while True:
            beside, further = _largest(at(a, rival), height, t, rival, 0.0, rival)
            beside, further = _largest(at(a, rival * height), one, rival + 1, width, beside, further)
            if not size_of(a[rival * height + rival]) < _THRESHOLD * beside or beside <= tiny:
                j = rival
                break
            if beside <= largest:
                j, rival, pair = min(j, rival), max(j, rival), True
                break
            j, rival, largest = rival, further, beside
        for here in range(t, t + 1 + pair):
            there = j if here == t else rival
            if there > here:
                moved[here], moved[there] = moved[there], moved[here]
                _swap(a, here, there, height, here)
                _swap(a, here * (height + 1), there * (height + 1), one, one)
                _swap(at(a, there + 1), here * height, there * height, one, height - there - 1)
                for i in range(here + 1, there):
                    left, right = here * height + i, i * height + there
                    a[left], a[right] = mirrored(a[right], hermitian), mirrored(a[left], hermitian)
                a[here * height + there] = mirrored(a[here * height + there], hermitian)
        u, v = at(a, t * height), at(a, (t + 1) * height)
        d[t] = u[t].real if hermitian else u[t]
        if pair:
            d[t + 1], e[t], u[t + 1] = v[t + 1].real if hermitian else v[t + 1], u[t + 1], 0
            p, q, r = inverse_of_pair(d[t], d[t + 1], e[t], hermitian)
        else:
            p, q, r = 1 / d[t] if size_of(d[t]) > tiny else 0, 0, 0
        for j in range(t + 1 + pair, width):
            x = u[j] * p
            if pair:
                x, y = x + v[j] * r, u[j] * mirrored(r, hermitian) + v[j] * q
                _subtract(at(a, j * height), v, as_entry(a, mirrored(y, hermitian)), j, width)
                v[j] = y
            _subtract(at(a, j * height), u, as_entry(a, mirrored(x, hermitian)), j, width)
            u[j] = x
        t += 1 + pair


@kernel
def factorise_general(panel: Panel, tiny: float) -> None:
    a, upper, width, height, rows, columns, d, _ = panel
    one = signed(1)
    for t in range(width):
        row, column, earlier = t, t, -1
        while column != earlier:
            _, row = _largest(
                at(a, column * height), one, t, width, size_of(a[column * height + row]) / _THRESHOLD, row
            )
            earlier = column
            _, column = _largest(at(a, row), height, t, width, size_of(a[column * height + row]) / _THRESHOLD, column)
        if row != t:
            rows[t], rows[row] = rows[row], rows[t]
            _swap(a, t, row, height, width)
            _swap(at(upper, width), t * height, row * height, one, height - width)
        if column != t:
            columns[t], columns[column] = columns[column], columns[t]
            _swap(a, t * height, column * height, one, height)
        u = at(a, t * height)
        d[t] = u[t]
        p = as_entry(a, 1 / d[t] if size_of(d[t]) > tiny else 0)
        for j in range(t + 1, width):
            a[j * height + t] *= p
            _subtract(at(a, j * height), u, a[j * height + t], t + 1, width)
        for i in range(t + 1, width):
            u[i] *= p
    for t in range(width):
        for j in range(t + 1, width):
            upper[t * height + j] = a[j * height + t]
