"""The forward and adjoint sweeps, naive or blocked in space and time.

Along one axis, step t of a time block splits into the tiles less t cells at each inner edge, and the gaps
between those. Tile × tile is a pyramid. The pyramids go first, then the sleeves (gap × tile, and tile × gap),
then their crossings. Neighbouring cells are never more than one step apart, so two planes suffice.
"""

from typing import NamedTuple

import numpy as np

from precondor.compiled.basis import empty_basis
from precondor.compiled.hints import prefetch, wide_vectors
from precondor.compiled.jit import Array, kernel
from precondor.compiled.team import Team, share
from precondor_stencil.equation import PhaseField

_LINE, _PIECE = 8, 128  # cells in a cache line, and between two requests for the next row of φ
_CELLS_IN_A_CALL = 50_000_000  # so that Ctrl-C is heard


class Blocking(NamedTuple):
    """A tile's size in cells, and the steps that it advances at once. Depth 1 is the naive sweep."""

    rows: int = 1
    columns: int = 1
    depth: int = 1

    def fitted(self, shape: tuple[int, ...]) -> "Blocking":
        """Sleeves must not meet, which limits the depth."""
        sides = [side for side, cells in zip(self[:2], shape, strict=True) if side < cells]
        depth = min([self.depth, *((side + 1) // 2 for side in sides)])
        return Blocking(min(self.rows, shape[0]), min(self.columns, shape[1]), depth) if depth > 1 else NAIVE


NAIVE = Blocking()


class _Sweep(NamedTuple):
    planes: Array  # step t reads plane t and writes plane t + 1, counted round
    states: Array  # for the adjoint, the φ that each step met, in forward order; else empty
    columns: int
    diffusion: float
    reaction: float
    m: float
    sums: Array  # each part's share of Σ φ(1 - φ)·λ


def empty_planes(count: int, shape: tuple[int, ...]) -> Array:
    """Rows are padded, so a plane's field is plane[:, : shape[1]]."""
    return empty_basis(count * shape[0], shape[1], float).reshape(count, shape[0], -1)


class Stepper:
    """Use it while its team is at work."""

    def __init__(self, field: PhaseField, dt: float, shape: tuple[int, ...], blocking: Blocking, team: Team) -> None:
        self.shape, self.team, self._blocking = shape, team, blocking.fitted(shape)
        self._reaction = dt / field.tau
        self._diffusion = self._reaction * (field.epsilon / field.spacing) ** 2
        self._sums = np.zeros((team.size, 16))

    def forward(self, planes: Array, first: int, steps: int, m: float) -> int:
        """Advances φ from plane `first`. Returns the plane that holds the result."""
        return self._run(planes, planes[:0], first, steps, m)

    def backward(self, planes: Array, first: int, states: Array, m: float) -> tuple[int, float]:
        """Takes λ back through these states. Returns its plane, and what the steps add to the gradient in m."""
        self._sums[:] = 0
        return self._run(planes, states, first, len(states), m), self._reaction * float(self._sums.sum())

    def _run(self, planes: Array, states: Array, first: int, steps: int, m: float) -> int:
        depth = self._blocking.depth
        batch = depth * max(_CELLS_IN_A_CALL // (depth * planes[0].size), 1)
        for done in range(0, steps, batch):
            left = states[: steps - done]
            sweep = _Sweep(planes, left, self.shape[1], self._diffusion, self._reaction, float(m), self._sums)
            _advance(sweep, self._blocking, first + done, min(batch, steps - done), self.team.board)
        return (first + steps) % len(planes)


@kernel
def _forward_cell(phi: float, around: float, diffusion: float, reaction: float, m: float) -> float:
    return phi + diffusion * (around - 4 * phi) + reaction * phi * (1 - phi) * (phi + (m - 0.5))


@kernel
def _backward_cell(adjoint: float, around: float, phi: float, diffusion: float, reaction: float, m: float) -> float:
    slope = (3 - 2 * m - 3 * phi) * phi + (m - 0.5)
    return adjoint + diffusion * (around - 4 * adjoint) + reaction * slope * adjoint


@kernel
def _rectangle(sweep: _Sweep, first: int, t: int, rows: tuple[int, int], columns: tuple[int, int], part: int) -> None:
    """Step t of this call, on rows[0] ≤ i < rows[1] and likewise for the columns."""
    wide_vectors()
    planes, a, r, m, width = sweep.planes, sweep.diffusion, sweep.reaction, sweep.m, sweep.columns
    old, new = planes[(first + t) % len(planes)], planes[(first + t + 1) % len(planes)]
    adjoint = len(sweep.states) > 0
    state = sweep.states[len(sweep.states) - 1 - t] if adjoint else old
    low, high, total = max(columns[0], 1), min(columns[1], width - 1), 0.0
    for i in range(rows[0], rows[1]):
        above, below = max(i - 1, 0), min(i + 1, len(old) - 1)
        start = low
        while start < high:
            # After a short head each piece begins on a cache line, so that whole vectors do not straddle two.
            stop = min(start + (-start % _LINE or (_PIECE if adjoint else width)), high)
            north, south, row = old[above, start:stop], old[below, start:stop], old[i, start - 1 : stop + 1]
            out, phi, start = new[i, start:stop], state[i, start:stop], stop
            if adjoint:
                for j in range(0, len(phi), _LINE):
                    prefetch(phi, planes.shape[2] + j)
                for j in range(len(out)):
                    out[j] = _backward_cell(row[j + 1], north[j] + south[j] + row[j] + row[j + 2], phi[j], a, r, m)
                    total += phi[j] * (1 - phi[j]) * row[j + 1]
            else:
                for j in range(len(out)):
                    out[j] = _forward_cell(row[j + 1], north[j] + south[j] + row[j] + row[j + 2], a, r, m)
        for edge in range(min(width, 2)):
            j = edge * (width - 1)
            if columns[0] <= j < columns[1]:
                around = old[above, j] + old[below, j] + old[i, max(j - 1, 0)] + old[i, min(j + 1, width - 1)]
                if adjoint:
                    new[i, j] = _backward_cell(old[i, j], around, state[i, j], a, r, m)
                    total += state[i, j] * (1 - state[i, j]) * old[i, j]
                else:
                    new[i, j] = _forward_cell(old[i, j], around, a, r, m)
    sweep.sums[part, 0] += total


@kernel
def _naive_part(sweep: _Sweep, first: int, t: int, part: int, parts: int) -> None:
    rows = sweep.planes.shape[1]
    _rectangle(sweep, first, t, (rows * part // parts, rows * (part + 1) // parts), (0, sweep.columns), part)


@kernel
def _extent(k: int, side: int, cells: int, gap: int, t: int) -> tuple[int, int]:
    """Tile k along one axis at step t of a block, or the gap that follows it."""
    end = (k + 1) * side
    if gap:
        return end - t, min(end + t, cells)
    return k * side + t if k else 0, end - t if end < cells else cells


@kernel
def _blocked_part(
    sweep: _Sweep, blocking: Blocking, first: int, done: int, depth: int, phase: int, part: int, parts: int
) -> None:
    height, row_gap, column_gap = sweep.planes.shape[1], phase % 2, phase // 2
    down, across = -(-height // blocking.rows) - row_gap, -(-sweep.columns // blocking.columns) - column_gap
    for k in range(down * across * part // parts, down * across * (part + 1) // parts):
        for t in range(min(phase, 1), depth):
            rows = _extent(k // across, blocking.rows, height, row_gap, t)
            columns = _extent(k % across, blocking.columns, sweep.columns, column_gap, t)
            _rectangle(sweep, first, done + t, rows, columns, part)


@kernel
def _advance(sweep: _Sweep, blocking: Blocking, first: int, steps: int, board: Array) -> None:
    for done in range(0, steps, blocking.depth):
        if blocking.depth == 1:
            share(board, _naive_part, (sweep, first, done))
        else:
            for phase in range(4):
                share(board, _blocked_part, (sweep, blocking, first, done, min(blocking.depth, steps - done), phase))
