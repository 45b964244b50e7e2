"""Labels one matrix: the likely winner first, and each rival until it has clearly lost."""

import os
import platform
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from precondor.errors import InputError, Status
from precondor.preconditioners.candidates import CANDIDATES, XABCLIB
from precondor_training.labelling.runner import Killed, Runner
from precondor_training.labelling.table import Label, Timing
from precondor_training.sides import SIDES, Side, usual

_LARGE = 100_000
_PAPER_SECONDS = 3500.0
_MOST_REPEATS, _REPEAT_SECONDS = 5, 0.03
_runners = threading.local()


@dataclass(frozen=True)
class Limits:
    first_seconds: float | None = None
    paper: bool = False
    stop_at: float | None = None  # times the best

    def seconds(self, n: int, best: float | None) -> float:
        if self.paper:
            return _PAPER_SECONDS
        first = self.first_seconds or (60.0 if n > _LARGE else 4.0)
        if best is None:
            return first
        if self.stop_at:
            return best * self.stop_at
        return min(best * (4 if n > _LARGE else 25), max(first, 4 * best))

    def races_the_six(self, n: int) -> bool:
        """Whether the paper's six have a race of their own, which costs most of the time."""
        return n <= _LARGE and not self.stop_at


@dataclass(frozen=True)
class Request:
    """With no `sides`, those that users have."""

    candidates: tuple[str, ...]
    sides: tuple[Side, ...]
    limits: Limits

    def missing(self, earlier: Sequence[Label], available: Sequence[Side]) -> dict[Side, list[str]]:
        done = {(label.rhs, label.candidate) for label in earlier}
        sides = (side for side in self.sides or usual(available) if side in available)
        wanted = {side: [name for name in self.candidates if (side, name) not in done] for side in sides}
        return {side: names for side, names in wanted.items() if names}

    def is_met_by(self, earlier: Sequence[Label]) -> bool:
        """Without reading the file: it is taken to have no b of its own if the labels show none."""
        shown = "own" in self.sides or any(label.rhs == "own" for label in earlier)
        return not self.missing(earlier, [side for side in SIDES if shown or side != "own"])


@dataclass(frozen=True)
class Job:
    matrix: str
    family: str
    digest: str
    content: bytes
    earlier: tuple[Label, ...]
    request: Request


def label_matrix(job: Job) -> list[Label] | InputError:
    """Bad input is returned, not raised, so that the cluster does not log it as a crash."""
    if not hasattr(_runners, "runner"):
        _runners.runner = Runner()
    try:
        facts = _runners.runner.load(job.content, job.matrix)
        missing = job.request.missing(job.earlier, facts.sides)
        races = {side: _race(_runners.runner, job, facts.n, side, names) for side, names in missing.items()}
    except InputError as error:
        return error
    except Killed:
        return InputError("reading or solving it killed the process; it may not fit in memory.")
    known = {"matrix": job.matrix, "family": job.family, "digest": job.digest, "n": facts.n, "nnz": facts.nnz}
    return [
        Label.model_validate(dict(timing) | known | {"rhs": side, "machine": describe_machine()})
        for side, timings in races.items()
        for timing in timings
    ]


def _race(runner: Runner, job: Job, n: int, side: Side, names: list[str]) -> list[Timing]:
    limits, earlier = job.request.limits, [label for label in job.earlier if label.rhs == side]
    ranking, timings = runner.likely_order(side, limits.seconds(n, None)), list[Timing]()
    for name in sorted(names, key=lambda name: ranking.index(name) if name in ranking else len(ranking)):
        if not ranking or (name in CANDIDATES and name not in ranking and name not in XABCLIB):
            status = Status.SETUP_FAILED if ranking else Status.INCONSISTENT
            timings.append(Timing(candidate=name, status=status, limit_seconds=0, repeats=0))
            continue
        best = _time_to_beat([*earlier, *timings], among_the_six=name in XABCLIB and limits.races_the_six(n))
        timings.append(_fastest_of_repeats(runner, side, name, limits.seconds(n, best), best))
    return timings


def _time_to_beat(timings: list[Timing], among_the_six: bool) -> float | None:
    if among_the_six:
        return min(
            (t.seconds for t in timings if t.candidate in XABCLIB and t.status == Status.CONVERGED), default=None
        )
    return min((t.verified_seconds for t in timings if t.verified_seconds), default=None)


def _fastest_of_repeats(runner: Runner, side: Side, candidate: str, limit: float, best: float | None) -> Timing:
    """Noise only ever adds time, so the least of several short runs is kept. A clear loser runs twice at most."""
    runs: list[Timing] = []
    while len(runs) < _MOST_REPEATS and sum(run.seconds for run in runs) < _REPEAT_SECONDS:
        began = time.perf_counter()
        try:
            runs.append(runner.time(side, candidate, limit))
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
    checked = min(filter(None, (run.checked_seconds for run in runs)), default=None)
    return fastest.model_copy(update={"repeats": len(runs), "checked_seconds": checked})


@cache
def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        names = (line.partition(":")[2] for line in info.read_text().splitlines() if line.startswith("model name"))
        processor = next(names, processor).strip()
    return f"{processor}; {os.cpu_count()} cores; {platform.system()}; precondor {version('precondor')}"
