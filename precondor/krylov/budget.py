"""What a solve may spend, and what it has spent."""

import math
import time
from dataclasses import dataclass

from precondor.errors import Halt, Status

# A kernel returns to Python after about this much work, so that Ctrl-C and the clock are noticed.
SLICE_WORK = 50_000_000
DEFAULT_STEPS = 30_000


@dataclass
class Budget:
    """Work is counted in matrix entries read. Only `deadline` involves the clock."""

    deadline: float = math.inf
    memory: float = math.inf
    work_limit: float = math.inf
    work: float = 0.0

    @classmethod
    def starting_now(cls, time_limit: float | None, memory_limit: float | None = None) -> "Budget":
        deadline = math.inf if time_limit is None else time.perf_counter() + time_limit
        return cls(deadline, math.inf if memory_limit is None else memory_limit)

    def spend(self, work: float) -> None:
        self.work += work
        if time.perf_counter() > self.deadline:
            raise Halt(Status.TIME_LIMIT, "the time limit passed")
        if self.work > self.work_limit:
            raise Halt(Status.ABANDONED, "its set-up was taking longer than the next candidate would")

    def need_memory(self, size: float, purpose: str) -> None:
        if size > self.memory:
            raise Halt(Status.MEMORY_LIMIT, f"{purpose} would need about {size / 2**20:,.1f} MiB")
