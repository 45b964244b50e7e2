"""Times whole solves."""

import time
import warnings
from typing import Any

from numba.core import event

from precondor.api.solve import solve
from precondor.core.solution import Solution
from precondor.errors import PrecondorWarning


def timed_solve(A: Any, b: Any, **options: Any) -> tuple[float, Solution]:
    """A run that had to compile a kernel is made again."""
    while True:
        with (
            event.install_recorder("numba:compile") as compiled,
            warnings.catch_warnings(action="ignore", category=PrecondorWarning),
        ):
            began = time.perf_counter()
            solution = solve(A, b, raise_on_failure=False, **options)
            seconds = time.perf_counter() - began
        if not compiled.buffer:
            return seconds, solution
