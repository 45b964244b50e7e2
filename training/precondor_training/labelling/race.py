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
from precondor.preconditioners.candidates import CANDIDATES, XABCLIB
from precondor_training.labelling.runner import Killed, Runner
from precondor_training.labelling.table import Label, Timing

_LARGE = 100_000
_PAPER_SECONDS = 3500.0
_MOST_REPEATS, _REPEAT_SECONDS = 5, 0.03
_runners = threading.local()


@dataclass(frozen=True)
class Limits:
    first_seconds: float | None = None
    paper: bool = False

    def seconds(self, n: int, best: float | None) -> float:
        if self.paper:
            return _PAPER_SECONDS
        first = self.first_seconds or (60.0 if n > _LARGE else 4.0)
        if best is not None:
            return min(best * (4 if n > _LARGE else 25), max(first, 4 * best))
        return first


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
        n, nnz, ranking = _runners.runner.load(job.content)
    except InputError as error:
        return error
    except Killed:
        return InputError("reading it killed the process; it may not fit in memory.")
    timings = list(job.earlier)
    for name in sorted(job.candidates, key=lambda name: ranking.index(name) if name in ranking else len(ranking)):
        if name in CANDIDATES and name not in ranking and name not in XABCLIB:
            timings.append(Timing(candidate=name, status=Status.SETUP_FAILED, limit_seconds=0, repeats=0))
            continue
        best = _time_to_beat(name, timings, n)
        timings.append(_fastest_of_repeats(_runners.runner, name, job.limits.seconds(n, best), best))
    facts = {"matrix": job.matrix, "family": job.family, "digest": job.digest, "n": n, "nnz": nnz}
    return [
        Label.model_validate(timing.model_dump() | facts | {"machine": describe_machine()})
        for timing in timings[len(job.earlier) :]
    ]


def _time_to_beat(name: str, timings: list[Timing], n: int) -> float | None:
    """The paper's six also have a race of their own, except on large matrices, where that would cost too much."""
    if name in XABCLIB and n <= _LARGE:
        return min(
            (t.seconds for t in timings if t.candidate in XABCLIB and t.status == Status.CONVERGED), default=None
        )
    return min((t.verified_seconds for t in timings if t.verified_seconds), default=None)


def _fastest_of_repeats(runner: Runner, candidate: str, limit: float, best: float | None) -> Timing:
    """Noise only ever adds time, so the least of several short runs is kept. A clear loser runs twice at most."""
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
        if runs[-1].status != Status.CONVERGED or (len(runs) > 1 and best and runs[-1].seconds > 3 * best):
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
