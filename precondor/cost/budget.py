"""What a solve may spend, and what it has spent."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from precondor.cost import clock
from precondor.cost.logbook import Logbook
from precondor.errors import Halt, Status

# A kernel returns to Python after about this much work, so that Ctrl-C and the clock are noticed.
SLICE_WORK = 50_000_000
DEFAULT_STEPS = 30_000
WORK_SECONDS = 8e-10  # what a unit of work takes on a current core


@dataclass
class Budget:
    """Work is counted in matrix entries read. Only `deadline` involves the clock."""

    deadline: float = math.inf
    memory: float = math.inf  # bytes not yet reserved
    rival: float = math.inf  # the work that the next candidate is expected to need
    work_limit: float = math.inf
    work: float = 0.0
    logbook: Logbook = field(default_factory=Logbook)

    @classmethod
    def starting_now(cls, time_limit: float | None, memory: float = math.inf) -> "Budget":
        return cls(math.inf if time_limit is None else clock.now() + time_limit, memory)

    @property
    def is_overdue(self) -> bool:
        return clock.now() > self.deadline

    def spend(self, work: float) -> None:
        self.work += work
        if self.is_overdue:
            raise Halt(Status.TIME_LIMIT, "the time limit passed")
        if self.work > self.work_limit:
            raise Halt(Status.ABANDONED, "its set-up was taking longer than the next candidate would")

    def commit(self, work: float, purpose: str) -> None:
        """Spends work on a call that cannot be interrupted."""
        self.foresee(work, purpose)
        self.spend(work)

    def foresee(self, work: float, purpose: str) -> None:
        """Refuses beforehand what would not fit."""
        seconds = work * WORK_SECONDS
        if work > self.rival:
            raise Halt(Status.ABANDONED, f"{purpose} would take longer than the next candidate", work)
        if clock.now() + seconds > self.deadline:
            raise Halt(Status.TIME_LIMIT, f"{purpose} would take about {seconds:.2g} s, past the time limit", work)

    def require(self, size: float, purpose: str) -> None:
        """For memory that is given back at once."""
        if size > self.memory:
            need, left = size / 2**20, max(self.memory, 0) / 2**20
            detail = f"{purpose} would need about {need:,.2f} MiB, and {left:,.2f} are left"
            raise Halt(Status.MEMORY_LIMIT, detail, lacks=size - self.memory)

    def reserve(self, size: float, purpose: str) -> None:
        self.require(size, purpose)
        self.memory -= size

    @contextlib.contextmanager
    def holding(self, size: float, purpose: str) -> Iterator[None]:
        """Reserves memory for a while."""
        self.reserve(size, purpose)
        yield
        self.memory += size
