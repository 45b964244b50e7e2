"""The few things that the ranks do together outside PETSc. Every method is collective."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI

from precondor.compiled.jit import Array
from precondor.core.blocks import Item, Ranks

Result = TypeVar("Result")


class MpiRanks(Ranks):
    def __init__(self, comm: Any) -> None:
        """`comm` is PETSc's."""
        self.mpi = comm.tompi4py()
        self.rank: int = self.mpi.rank
        self.size: int = self.mpi.size

    def sum(self, values: Any) -> Array:
        return self._reduced(values, MPI.SUM)

    def max(self, values: Any) -> Array:
        """NaN counts as infinite, since MPI might give each rank another answer."""
        return self._reduced(np.where(np.isnan(values), np.inf, values), MPI.MAX)

    def gathered(self, items: list[Item]) -> list[Item]:
        return [item for part in self.mpi.allgather(items) for item in part]

    def _reduced(self, values: Any, operation: Any) -> Array:
        reduced = np.array(values, complex if np.iscomplexobj(values) else float)
        self.mpi.Allreduce(MPI.IN_PLACE, reduced, operation)
        return reduced

    @contextlib.contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """If the block raises on any rank, it raises the lowest one's error on all.

        No rank may communicate within it after a point where another may have failed.
        """
        own = None
        try:
            yield
        except Exception as error:
            own = error
        source = self.size - int(self.max(self.size - self.rank if own else 0))
        if source < self.size:
            error_there = self.mpi.bcast(_sendable(own) if own else None, source)
            raise own if own and self.rank == source else error_there

    def from_first(self, work: Callable[[], Result]) -> Result:
        """Rank 0 does the work, and all get its result or its error."""
        with self.sharing_errors():
            result = work() if self.rank == 0 else None
        shared: Result = self.mpi.bcast(result)
        return shared


def _sendable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:  # an exception's class may do anything
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
