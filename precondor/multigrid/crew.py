"""Shares a set-up's work among threads, in rounds, between which the clock and Ctrl-C are heard."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.pool import together
from precondor.compiled.team import even_cuts
from precondor.cost.budget import Budget
from precondor.multigrid.blocks import Blocks, room_for

Result = TypeVar("Result")
# Fills the blocks from row `first` on, as far as `end`, their room or a slice of work allows: (rows done, work).
Filler = Callable[[int, int, Blocks], tuple[int, float]]
_SHARED_FROM = 60_000  # entries; starting a thread takes as long as a pass over them


class Crew(NamedTuple):
    threads: int
    budget: Budget

    def suited_to(self, matrix: Blocks) -> "Crew":
        return self._replace(threads=min(self.threads, 1 + len(matrix.values) // _SHARED_FROM))

    def together(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        return together(tasks, self.threads)

    def build(self, new_filler: Callable[[], Filler], shape: Blocks, expected: int, progress: Array) -> Blocks:
        """About `expected` blocks, of the kind and span of `shape`'s. `progress` is the effort before each row.

        Each row is made by itself, so the result does not depend on the threads.
        """
        cuts = even_cuts(progress, self.threads)
        shares = [_Share(new_filler(), int(cuts[k]), int(cuts[k + 1]), []) for k in range(self.threads)]
        capacity, held = expected // self.threads + shape.span, 0.0
        block_bytes = 4 + shape.area * shape.values.itemsize
        while busy := [share for share in shares if not share.pieces or share.next_row < share.end]:
            self.budget.require(2 * held + len(busy) * capacity * block_bytes, "a level of multigrid")
            works = self.together([functools.partial(share.advance, shape, capacity) for share in busy])
            held += sum(share.pieces[-1].bytes for share in busy)
            self.budget.spend(sum(works) / len(busy))
        return _joined([piece for share in shares for piece in share.pieces])


class _Share(NamedTuple):
    fill: Filler
    first: int
    end: int
    pieces: list[Blocks]

    @property
    def next_row(self) -> int:
        return self.first + sum(piece.nodes for piece in self.pieces)

    def advance(self, shape: Blocks, capacity: int) -> float:
        first, dtype = self.next_row, shape.values.dtype
        piece = room_for(self.end - first, capacity, shape.span, shape.tall, shape.wide, dtype)
        done, work = self.fill(first, self.end, piece)
        self.pieces.append(piece._replace(starts=piece.starts[: done + 1]).trimmed())
        return work


def _joined(pieces: list[Blocks]) -> Blocks:
    if len(pieces) == 1:
        return pieces[0]
    offsets = np.cumsum([0] + [len(piece.columns) for piece in pieces])
    if offsets[-1] >= 2**31:
        raise MemoryError
    starts: list[Any] = [piece.starts[1:] + np.uint32(at) for piece, at in zip(pieces, offsets, strict=False)]
    return pieces[0]._replace(
        starts=np.concatenate([np.zeros(1, np.uint32), *starts]),
        columns=np.concatenate([piece.columns for piece in pieces]),
        values=np.concatenate([piece.values for piece in pieces]),
    )
