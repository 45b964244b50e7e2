"""Keeps the last few set-ups, for backward passes and for the next step of an optimisation."""

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from precondor.api.solver import Solver
from precondor.core.solution import Solution
from precondor.locks import Lock
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.torch.pattern import Pattern
from precondor.torch.stored import Stored

_MOST_KEPT = 4


class Claim:
    """While it lives and is open, a backward pass is expected to want the set-up that it was made on."""

    is_open = True


class _Kept:
    def __init__(self, pattern: Pattern, options: Mapping[str, Any]) -> None:
        self.pattern, self.options = pattern, options
        self.claims: weakref.WeakSet[Claim] = weakref.WeakSet()
        self._values: torch.Tensor | None = None
        self._matrix: Matrix | None = None
        self._solver: Solver | None = None

    @property
    def is_claimed(self) -> bool:
        return any(claim.is_open for claim in self.claims)

    def holds(self, values: torch.Tensor) -> bool:
        own = self._values
        return own is values or (own is not None and own.dtype == values.dtype and torch.equal(own, values))

    def solver_for(self, values: torch.Tensor, solves: int) -> Solver:
        """The values are copied, or an optimiser's step would change them under the set-up."""
        own = values.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
        matrix = as_matrix(self.pattern.filled(own.numpy(force=True)), after=self._matrix)
        self._values = None
        if self._solver:
            self._solver.update(matrix)
        else:
            self._solver = Solver(matrix, **({"solves": solves} | dict(self.options)))
        self._values, self._matrix, self.claims = own, matrix, weakref.WeakSet()
        return self._solver

    @property
    def solver(self) -> Solver:
        assert self._solver
        return self._solver

    @property
    def values(self) -> torch.Tensor:
        assert self._values is not None
        return self._values


class Shelf:
    """A set-up is taken out while it is in use, so calls from several threads never share one."""

    def __init__(self) -> None:
        self._kept: list[_Kept] = []  # the latest is last
        self._lock = Lock()

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()

    def pattern_of(self, stored: Stored) -> Pattern:
        with self._lock:
            known = dict.fromkeys(each.pattern for each in reversed(self._kept))
        return next((each for each in known if each.is_that_of(stored)), None) or Pattern(stored)

    def solve(
        self, pattern: Pattern, values: torch.Tensor, options: Mapping[str, Any], claim: Claim | None, **call: Any
    ) -> tuple[Solution, torch.Tensor]:
        """`call` has the arguments of `Solver.solve`. Also gives a copy of the values, which nothing will change."""
        kept, is_ready = self._take(pattern, values, options)
        solves = call["b"].size // pattern.n * (2 if claim else 1)
        solver = kept.solver if is_ready else kept.solver_for(values, max(solves, 1))
        if claim:
            kept.claims.add(claim)
        try:
            return solver.solve(**call), kept.values
        finally:
            with self._lock:
                self._kept = [*self._kept, kept][-_MOST_KEPT:]

    def _take(self, pattern: Pattern, values: torch.Tensor, options: Mapping[str, Any]) -> tuple[_Kept, bool]:
        """The set-up for these very values, and True; or else the one that is best updated to them."""
        with self._lock:
            alike = [each for each in self._kept if each.pattern is pattern and _are_equal(each.options, options)]
            ready = [each for each in alike if each.holds(values)]
            free = [each for each in alike if not each.is_claimed]
            if not (chosen := ready or free or alike[: len(self._kept) == _MOST_KEPT]):
                return _Kept(pattern, options), False
            self._kept.remove(chosen[0])
            return chosen[0], bool(ready)


def _are_equal(these: Mapping[str, Any], those: Mapping[str, Any]) -> bool:
    return these.keys() == those.keys() and all(np.array_equal(these[name], those[name]) for name in these)
