"""Chebyshev-basis conjugate gradients, for one right-hand side or a block of them.

A *stride* builds k directions for each residual, Tⱼ(2M⁻¹A/λ - 1)·M⁻¹r for j < k, makes them A-conjugate to the last
stride's, and takes the best step within them (Chronopoulos and Gear, 1989). That is k steps of CG for three global
sums. λ is the top of the spectrum of M⁻¹A, from a few steps of the power method.

The residuals are kept as R = U·Σ with orthonormal U (Dubrulle, 2001), so columns that converge early or grow
alike do no harm. A direction that depends on earlier ones is left out, and later strides are that much shorter.
They cannot lengthen again within a round, because a longer one would not be conjugate to older strides.
"""

import math
from typing import NamedTuple

import numpy as np

from precondor.compiled.basis import empty_basis
from precondor.compiled.blocks import add_products, cholesky, clear, solve_lower, solve_upper, subtract_combinations
from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import apply
from precondor.compiled.team import share, span
from precondor.compiled.vectors import VECTOR_WORK, squared
from precondor.cost.budget import Budget
from precondor.krylov.method import DEFAULT_BASIS, FIRST_BREAKDOWN, GOING, ROUND_OVER, Plan, Preconditioned
from precondor.krylov.parameter import Parameter

BASIS = Parameter("basis", DEFAULT_BASIS, (1, 2, 3, 4, 6, 8, 12, 16, 24))
_NOT_FINITE, _INDEFINITE = FIRST_BREAKDOWN, FIRST_BREAKDOWN + 1
# Squared shares of a vector's length, below which what is new in it counts as rounding error.
_DEPENDENT_DIRECTION, _DEPENDENT_RESIDUAL, _VANISHED_RESIDUAL = 1e-10, 1e-14, 1e-20
_POWER_STEPS, _SPECTRUM_MARGIN = 3, 1.25
_STRIP = 512
# Places in `counters`. _SIDE says which half of `directions` the present stride fills.
_LENGTH, _DEGREE, _OLD_SIZE, _SIDE, _SUSPECT, _PRODUCTS, _SUMS = range(7)


class _State(NamedTuple):
    corrections: Array
    units: Array  # U; a row is zero once its residual depends on the others
    directions: Array  # [side, degree · width + column]
    images: Array  # A times each direction
    mix: Array  # Σ
    unit_factor: Array  # Cholesky factor of UᴴU
    factor: Array  # of the directions' Gram matrix in A
    small: Array  # three matrices of scratch
    floors: Array
    polynomials: Array  # row j: vⱼ = a·M⁻¹Avⱼ₋₁ - b·vⱼ₋₁ - c·vⱼ₋₂
    scalars: Array  # the sign of A; the largest residual norm
    weights: Array  # of the norm; empty for the plain one
    counters: Array
    sums: Array  # [part, which of two, i, j]
    board: Array
    n: int


class Cbcg:
    monotone = False
    patience = 1000
    breakdowns: tuple[str, ...] = (
        "a search direction overflowed or was not a number",
        "pᴴAp vanished or changed sign, so the matrix is not definite, or too ill-conditioned for CBCG",
    )

    def __init__(self, system: Preconditioned, plan: Plan, budget: Budget) -> None:
        n, dtype, width = system.n, system.matrix.dtype, plan.columns
        self._system, self.team, self._length = system, system.team, 1 if system.exact else plan.basis
        size = self._length * width
        self.memory = (4 * size + 2 * width + 3) * (n + 300) * dtype.itemsize
        budget.require(self.memory, "CBCG")
        directions, images = empty_basis(4 * size, n, dtype).reshape(2, 2, size, -1)
        self._state = _State._make(
            [
                *empty_basis(2 * width, n, dtype).reshape(2, width, -1),
                directions,
                images,
                *np.zeros((2, width, width), dtype),
                np.zeros((size, size), dtype),
                np.zeros((3, size, size), dtype),
                np.zeros(size),
                np.zeros((self._length, 3)),
                np.zeros(2),
                np.empty(0),
                np.zeros(7, np.int64),
                np.zeros((self.team.size, 2, size + 3, size + 1), dtype),
                self.team.board,
                n,
            ]
        )
        self.step_work = width * (system.matrix.work + system.inverse.work + VECTOR_WORK * n * (10 + 1.5 * size))
        self._target = math.inf

    @property
    def counts(self) -> tuple[int, int]:
        """Products with A, and global sums, so far."""
        return int(self._state.counters[_PRODUCTS]), int(self._state.counters[_SUMS])

    @property
    def length(self) -> int:
        """Of the next stride."""
        return int(self._state.counters[_LENGTH])

    def polynomials(self, top: float) -> Array:
        """Chebyshev's recurrence on [0, top]."""
        rows = np.tile([4 / top, 2.0, 1.0], (self._length, 1))
        rows[1:2] = 2 / top, 1.0, 0.0
        return rows

    def _estimate_spectrum(self) -> None:
        """Two global sums: one after the first step to keep the powers in range, and one at the end."""
        system, state = self._system, self._state
        v, top = system.inverse(np.random.default_rng(0).standard_normal(system.n)), np.float64(1)
        with np.errstate(all="ignore"):
            for step in range(steps := 1 if self._length == 1 else _POWER_STEPS):
                image = system.matrix(v)
                following = system.inverse(image)
                if step in (0, steps - 1):
                    curvature = (image.conj() * v).real.sum()
                    top = (image.conj() * following).real.sum() / curvature
                    state.counters[_SUMS] += 1
                state.counters[_PRODUCTS] += 1
                v = following / top
            state.polynomials[:], state.scalars[0] = self.polynomials(_SPECTRUM_MARGIN * top), np.copysign(1, curvature)

    def start(self, residual: Array, target: float) -> None:
        state = self._state
        if not state.scalars[0]:
            self._estimate_spectrum()
        state.corrections[:], state.units[:, : state.n], state.mix[:] = 0, residual, np.eye(len(state.mix))
        state.counters[:_PRODUCTS] = self._length, 0, 0, 0, 0
        self._target = target
        _begin(state)

    def advance(self, estimates: Array) -> tuple[int, int]:
        return _advance(self._system.matrix.handle, self._system.inverse.handle, self._state, self._target, estimates)

    def finish(self, x: Array, improved: Array) -> None:
        state = self._state
        if state.counters[_DEGREE]:
            _stride(state)
        with np.errstate(all="ignore"):
            np.add(x, state.corrections[:, : state.n].reshape(x.shape), out=improved)

    def weigh(self, weights: Array | None) -> None:
        self._state = self._state._replace(weights=np.empty(0) if weights is None else weights)

    def stretches(self) -> tuple[float, float]:
        return 1.0, 1.0

    def suspicion(self) -> str:
        return self.breakdowns[_INDEFINITE - FIRST_BREAKDOWN] if self._state.counters[_SUSPECT] else ""

    def strengthen(self, reduction: float, promised: float) -> bool:
        return False


@kernel
def _global_sum(state: _State, rows: int, columns: int, sign: float) -> None:
    """Adds up the two matrices that each part left, into small[0] and small[1]."""
    state.counters[_SUMS] += 1
    for which in range(2):
        for i in range(rows):
            for j in range(columns):
                state.small[which, i, j] = 0
                for part in range(len(state.sums)):
                    state.small[which, i, j] += sign * state.sums[part, which, i, j]


@kernel
def _recur_part(state: _State, degree: int, part: int, parts: int) -> None:
    mine, width, V = span(state.n, part, parts), len(state.units), state.directions[state.counters[_SIDE]]
    a, b, c = state.polynomials[degree, 0], state.polynomials[degree, 1], state.polynomials[degree, 2]
    for row in range(degree * width, (degree + 1) * width):
        new, last, older = V[row, mine], V[row - width, mine], V[row - min(degree, 2) * width, mine]
        for t in range(len(new)):
            new[t] = a * new[t] - b * last[t] - c * older[t]


@kernel
def _extend(matrix: Array, inverse: Array, state: _State) -> None:
    """One more direction for each residual, with no global sum."""
    n, width, degree = state.n, len(state.units), state.counters[_DEGREE]
    V, AV, first = state.directions[state.counters[_SIDE]], state.images[state.counters[_SIDE]], degree * width
    for c in range(width):
        if state.unit_factor[c, c] == 0:
            clear(V[first + c : first + c + 1])
            clear(AV[first + c : first + c + 1])
        else:
            apply(inverse, AV[first - width + c, :n] if degree else state.units[c, :n], V[first + c, :n])
    if degree:
        share(state.board, _recur_part, (state, degree))
    for c in range(width):
        if state.unit_factor[c, c] != 0:
            apply(matrix, V[first + c, :n], AV[first + c, :n])
            state.counters[_PRODUCTS] += 1
    state.counters[_DEGREE] += 1


@kernel
def _overlap_part(state: _State, size: int, part: int, parts: int) -> None:
    mine, side, out = span(state.n, part, parts), state.counters[_SIDE], state.sums[part, 0]
    clear(out)
    for start in range(mine.start, mine.stop, _STRIP):
        strip = slice(start, min(start + _STRIP, mine.stop))
        add_products(state.images[1 - side], state.counters[_OLD_SIZE], state.directions[side], size, strip, out, False)


@kernel
def _conjugate_part(state: _State, size: int, part: int, parts: int) -> None:
    mine, side, old_size = span(state.n, part, parts), state.counters[_SIDE], state.counters[_OLD_SIZE]
    V, AV, gram, slopes = state.directions[side], state.images[side], state.sums[part, 0], state.sums[part, 1]
    clear(gram)
    clear(slopes)
    for start in range(mine.start, mine.stop, _STRIP):
        strip = slice(start, min(start + _STRIP, mine.stop))
        subtract_combinations(state.directions[1 - side], old_size, state.small[0], V, size, strip)
        subtract_combinations(state.images[1 - side], old_size, state.small[0], AV, size, strip)
        add_products(V, size, AV, size, strip, gram, True)
        add_products(V, size, state.units, len(state.units), strip, slopes, False)


@kernel
def _step_part(state: _State, size: int, part: int, parts: int) -> None:
    """Moves U and the corrections, and leaves this part's share of UᴴU."""
    mine, side, U, out = span(state.n, part, parts), state.counters[_SIDE], state.units, state.sums[part, 0]
    weighted = state.images[1 - side] if len(state.weights) else U  # the last stride's images are spent
    clear(out)
    for start in range(mine.start, mine.stop, _STRIP):
        strip = slice(start, min(start + _STRIP, mine.stop))
        subtract_combinations(state.images[side], size, state.small[1], U, len(U), strip)
        subtract_combinations(state.directions[side], size, state.small[2], state.corrections, len(U), strip)
        if len(state.weights):
            for c in range(len(U)):
                for t in range(strip.start, strip.stop):
                    weighted[c, t] = state.weights[t] * U[c, t]
        add_products(weighted, len(U), weighted, len(U), strip, out, True)


@kernel
def _orthonormalise_part(state: _State, part: int, parts: int) -> None:
    mine, L = span(state.n, part, parts), state.unit_factor
    for c in range(len(L)):
        u, scale = state.units[c, mine], 1 / L[c, c].real if L[c, c] != 0 else 0.0
        for earlier in range(c):
            other, weight = state.units[earlier, mine], L[c, earlier].conjugate()
            for t in range(len(u)):
                u[t] -= weight * other[t]
        for t in range(len(u)):
            u[t] *= scale


@kernel
def _step(state: _State, size: int) -> int:
    """Steps along `size` directions, and factors the residuals anew. Returns their rank."""
    width, L, mix, gram = len(state.units), state.unit_factor, state.mix, state.small[0]
    share(state.board, _step_part, (state, size))
    _global_sum(state, width, width, 1.0)
    for c in range(width):
        state.floors[c] = max(_DEPENDENT_RESIDUAL * gram[c, c].real, _VANISHED_RESIDUAL if size else 0.0)
    cholesky(gram, width, state.floors, width, L)
    share(state.board, _orthonormalise_part, (state,))
    rank, largest = 0, 0.0
    for j in range(width):
        length = 0.0
        for i in range(width):  # Σ = LᴴΣ
            mix[i, j] *= L[i, i]
            for t in range(i + 1, width):
                mix[i, j] += L[t, i].conjugate() * mix[t, j]
            length += squared(mix[i, j])
        rank, largest = rank + (L[j, j] != 0), max(largest, length)
    state.scalars[1] = math.sqrt(largest)
    return rank


@kernel
def _begin(state: _State) -> None:
    _step(state, state.counters[_OLD_SIZE])


@kernel
def _stride(state: _State) -> int:
    counters, width, sign, L, small = state.counters, len(state.units), state.scalars[0], state.factor, state.small
    degree, old_size = counters[_DEGREE], counters[_OLD_SIZE]
    size, counters[_DEGREE] = degree * width, 0
    if old_size:
        share(state.board, _overlap_part, (state, size))
        _global_sum(state, old_size, size, sign)
    solve_lower(L, old_size, small[0], size)
    for j in range(size):
        state.floors[j] = 0
        for i in range(old_size):
            state.floors[j] += squared(small[0, i, j])
    solve_upper(L, old_size, small[0], size)

    share(state.board, _conjugate_part, (state, size))
    _global_sum(state, size, size, sign)
    for j in range(size):
        state.floors[j] = _DEPENDENT_DIRECTION * (state.floors[j] + abs(small[0, j, j].real))
        if not math.isfinite(state.floors[j]):
            return _NOT_FINITE
    counters[_SUSPECT] |= cholesky(small[0], size, state.floors, width, L)
    if _kept(L, 0, width) == 0:
        return _INDEFINITE
    solve_lower(L, size, small[1], width)
    solve_upper(L, size, small[1], width)
    for i in range(size):
        for j in range(width):
            small[2, i, j] = 0
            for t in range(width):
                small[2, i, j] -= small[1, i, t] * state.mix[t, j]

    rank = _step(state, size)
    while degree > 1 and _kept(L, degree - 1, width) < rank:
        degree -= 1
    counters[_LENGTH], counters[_OLD_SIZE], counters[_SIDE] = degree, size, 1 - counters[_SIDE]
    return GOING


@kernel
def _kept(L: Array, degree: int, width: int) -> int:
    count = 0
    for j in range(degree * width, (degree + 1) * width):
        count += L[j, j] != 0
    return count


@kernel
def _advance(matrix: Array, inverse: Array, state: _State, target: float, estimates: Array) -> tuple[int, int]:
    for step in range(len(estimates)):
        _extend(matrix, inverse, state)
        outcome = _stride(state) if state.counters[_DEGREE] == state.counters[_LENGTH] else GOING
        estimates[step] = state.scalars[1]
        if outcome != GOING or estimates[step] <= target:
            return step + 1, max(outcome, ROUND_OVER)
    return len(estimates), GOING
