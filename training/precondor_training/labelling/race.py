"""Labels one matrix: the likely winner first, and each rival until it has clearly lost."""

import os
import platform
import threading
import time
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from precondor.errors import InputError, Status
from precondor_training.labelling.runner import Killed, Runner
from precondor_training.labelling.table import Label, Timing

_LARGE = 100_000
_PAPER_SECONDS = 3500.0
_MOST_REPEATS, _REPEAT_SECONDS = 7, 0.1
_runners = threading.local()


@dataclass(frozen=True)
class Limits:
    first_seconds: float | None = None
    paper: bool = False

    def seconds(self, n: int, best: float | None) -> float:
        if self.paper:
            return _PAPER_SECONDS
        if best is not None:
            return best * (4 if n > _LARGE else 25)
        return self.first_seconds or (60.0 if n > _LARGE else 4.0)


@dataclass(frozen=True)
class Job:
    matrix: str
    family: str
    digest: str
    content: bytes
    candidates: tuple[str, ...]
    earlier: tuple[Timing, ...]
    limits: Limits


def label_matrix(job: Job) -> list[Label] | InputError:
    """Bad input is returned, not raised, so that the cluster does not log it as a crash."""
    if not hasattr(_runners, "runner"):
        _runners.runner = Runner()
    try:
        n, nnz = _runners.runner.load(job.content)
    except InputError as error:
        return error
    except Killed:
        return InputError("reading it killed the process; it may not fit in memory.")
    timings = list(job.earlier)
    for candidate in reversed(job.candidates):
        best = min((timing.seconds for timing in timings if timing.status == Status.CONVERGED), default=None)
        timings.append(_fastest_of_repeats(_runners.runner, candidate, job.limits.seconds(n, best)))
    facts = {"matrix": job.matrix, "family": job.family, "digest": job.digest, "n": n, "nnz": nnz}
    return [
        Label.model_validate(timing.model_dump() | facts | {"machine": describe_machine()})
        for timing in timings[len(job.earlier) :]
    ]


def _fastest_of_repeats(runner: Runner, candidate: str, limit: float) -> Timing:
    """Noise only ever adds time, so the least of several short runs is kept."""
    runs: list[Timing] = []
    while len(runs) < _MOST_REPEATS and sum(run.seconds for run in runs) < _REPEAT_SECONDS:
        began = time.perf_counter()
        try:
            runs.append(runner.time(candidate, limit))
        except Killed:
            overran = time.perf_counter() - began >= limit
            status = Status.TIME_LIMIT if overran else Status.SETUP_FAILED
            return Timing(
                candidate=candidate,
                status=status,
                lower_bound=overran,
                setup_seconds=limit if overran else 0.0,
                limit_seconds=limit,
            )
        if runs[-1].status != Status.CONVERGED and (runs[-1].status != Status.TIME_LIMIT or len(runs) > 1):
            break
    fastest = min(runs, key=lambda run: (run.status != Status.CONVERGED, run.seconds))
    return fastest.model_copy(update={"repeats": len(runs)})


@cache
def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        names = (line.partition(":")[2] for line in info.read_text().splitlines() if line.startswith("model name"))
        processor = next(names, processor).strip()
    return f"{processor}; {os.cpu_count()} cores; {platform.system()}; precondor {version('precondor')}"
