"""Sums and maxima over each independent block of the unknowns, on one process or across ranks."""

import math
from typing import Any, TypeVar

import numpy as np

from precondor.compiled.jit import Array, plain_array, sparse_kernel, unsigned
from precondor.lazy import cached_property

Item = TypeVar("Item")


class Ranks:
    """One process. PETSc's backend has a collective form of each method."""

    def sum(self, values: Any) -> Any:
        return values

    def max(self, values: Any) -> Any:
        return values

    def any(self, flag: Any) -> bool:
        return bool(self.max(float(flag)))

    def gathered(self, items: list[Item]) -> list[Item]:
        """Those of all ranks, in their order."""
        return items


class Blocks:
    """The connected components of A's graph. `labels` gives each own unknown's block.

    The first `shared` of the `count` blocks have the same number on all ranks, and the others lie on this one alone.
    """

    def __init__(self, labels: Array, count: int, shared: int, ranks: Ranks) -> None:
        self.labels, self.count, self._shared, self.ranks = labels, count, shared, ranks
        self.is_whole = not ranks.any(count > 1 or shared < count)

    def as_one(self) -> "Blocks":
        return Blocks(np.zeros_like(self.labels), 1, 1, self.ranks)

    def sums(self, values: Array) -> Array:
        if self.is_whole:
            return np.asarray(self.ranks.sum(values.sum(keepdims=True)))
        totals = np.zeros(self.count, values.dtype)
        np.add.at(totals, self.labels, values)
        totals[: self._shared] = self.ranks.sum(totals[: self._shared])
        return totals

    def maxima(self, values: Array) -> Array:
        """Of real numbers, and at least zero."""
        if self.is_whole:
            return np.asarray(self.ranks.max(values.max(initial=0.0, keepdims=True)))
        largest = np.zeros(self.count)
        _raise_to(self.labels, plain_array(values, np.float64), largest)
        largest[: self._shared] = self.ranks.max(largest[: self._shared])
        return largest

    def norms(self, values: Array) -> Array:
        """No square of a tiny entry is lost."""
        sizes = np.abs(values)
        largest = self.maxima(sizes)
        norms: Array = largest * np.sqrt(self.sums(np.square(quotients(sizes, self.spread(largest)))))
        return norms

    def spread(self, of_blocks: Array) -> Array:
        """For each unknown, its block's value."""
        return of_blocks.repeat(len(self.labels)) if self.is_whole else of_blocks[self.labels]

    def worst(self, of_blocks: Array) -> float:
        """NaN counts as infinite."""
        largest = float(self.ranks.max(of_blocks[0] if len(of_blocks) == 1 else of_blocks.max(initial=0.0)))
        return largest if largest == largest else math.inf

    @cached_property
    def sizes(self) -> Array:
        return self.sums(np.ones(len(self.labels)))


def quotients(above: Array, below: Array) -> Array:
    """With zero for 0 / 0."""
    with np.errstate(all="ignore"):
        return np.where(above == 0, above, above / below)


@sparse_kernel
def _raise_to(labels: Array, values: Array, largest: Array) -> None:
    """As `np.maximum.at`, which takes ten times as long. A NaN stays."""
    for i in range(len(labels)):
        block, value = unsigned(labels[i]), values[i]
        if value > largest[block] or value != value:
            largest[block] = value
