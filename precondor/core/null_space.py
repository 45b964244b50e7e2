"""The directions in which A is known to be singular, and the words for them."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.core.blocks import Blocks, Ranks
from precondor.core.structure import Floating
from precondor.core.thresholds import MOST_NULL_VECTORS
from precondor.lazy import cached_property

_MOST_ENTRIES = 2**22  # of the columns that a Solution holds, beyond the first few
_NAMED_RUNS = 3
_VISIBLE = 1e-3  # of a null vector's largest entry


class Inconsistency(NamedTuple):
    """The certificate: a part y of b with Aᴴy = 0 to working precision. No x brings the residual below ‖y‖."""

    part: Array
    why: str
    x: Array | None = None  # the least-squares solution, if it came for free


@dataclass(frozen=True)
class NullSpace:
    """Is spanned by the constants on floating blocks, a unit vector for each empty line, and orthonormal `vectors`.

    `first` is the number of this rank's first unknown, and `n` the count on all ranks.
    """

    blocks: Blocks
    first: int
    n: int
    floating: Floating | None = None
    vectors: tuple[Array, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.floating or self.vectors)

    @property
    def noise(self) -> float:
        """A·v may be this share of |A||v|."""
        return self.floating.noise if self.floating else EPSILON

    def without(self, x: Array) -> Array:
        """x's orthogonal projection on the complement."""
        blocks, floating = self.blocks, self.floating
        if floating:
            x = np.where(floating.empty, 0, x - blocks.spread(floating.blocks * blocks.sums(x) / blocks.sizes))
        for vector in self.vectors:
            part = vector * blocks.ranks.sum(np.einsum("i,i", vector.conj(), x))
            x = x - (part if x.dtype.kind == "c" else part.real)
        return x

    def with_vector(self, vector: Array, least: float) -> "NullSpace":
        """Unchanged, unless it has a new direction of more than `least` of its length."""
        new = self.without(self.without(vector))
        before, length = np.sqrt(self.blocks.ranks.sum([np.square(np.abs(each)).sum() for each in (vector, new)]))
        return dataclasses.replace(self, vectors=(*self.vectors, new / length)) if length > least * before else self

    @cached_property
    def columns(self) -> Array:
        """Orthonormal, and read-only, since all the solutions of one matrix share them."""
        blocks, floating, columns = self.blocks, self.floating, list(self.vectors)
        if floating:
            most, numbers = max(_MOST_ENTRIES // self.n, MOST_NULL_VECTORS), self.first + np.arange(len(blocks.labels))
            # A block goes by the number of its last unknown.
            names, floats = blocks.spread(blocks.maxima(numbers * 1.0)), blocks.spread(floating.blocks)
            for name in blocks.ranks.gathered(numbers[floats & (names == numbers)][:most].tolist())[:most]:
                columns.append((names == name) / np.sqrt(blocks.spread(blocks.sizes)))
            empty = blocks.ranks.gathered(numbers[floating.empty][:most].tolist())
            columns += [(numbers == name) * 1.0 for name in empty[: max(most - len(columns), 0)]]
        array = np.array(columns).T
        array.flags.writeable = False
        return array

    @cached_property
    def unknowns(self) -> str:
        """Those that move along it, apart from empty columns."""
        ranks, moving = self.blocks.ranks, np.zeros(len(self.blocks.labels), bool)
        if self.floating:
            moving |= self.blocks.spread(self.floating.blocks)
        for sizes in map(np.abs, self.vectors):
            moving |= sizes > _VISIBLE * ranks.max(sizes.max(initial=0.0))
        return listed("unknown", moving, self.first, ranks)


def listed(noun: str, chosen: Array, first: int, ranks: Ranks) -> str:
    """As in "unknowns 0 to 899, 950 and 12 more"; empty if none is chosen."""
    edges = first + np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    runs: list[range] = []
    for start, stop in ranks.gathered(edges.reshape(-1, 2)[: _NAMED_RUNS + 1].tolist()):
        runs.append(range(runs.pop().start if runs and runs[-1].stop == start else start, stop))
    count, runs = int(ranks.sum(np.count_nonzero(chosen))), runs[:_NAMED_RUNS]
    words = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    if rest := count - sum(map(len, runs)):
        words.append(f"{rest:,} more")
    joined = " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
    return f"{noun}{'s' * (count > 1)} {joined}" if count else ""
