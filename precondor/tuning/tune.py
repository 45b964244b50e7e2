"""Finds the settings that solve one system fastest."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from precondor.advisor.model import ModelName
from precondor.backends.native.backend import useful_threads
from precondor.checks import OWN, amount
from precondor.core.options import Options
from precondor.core.settings import THREADS, Settings
from precondor.core.solution import Solution, SolveError
from precondor.errors import Status
from precondor.krylov.parameter import Parameter
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import candidate
from precondor.tuning.search import Point, Search, Timing
from precondor.tuning.spline import Axis
from precondor.tuning.stopwatch import timed_solve

_SEARCHED, _FINALISTS = 3, 3
_PATIENCE = 5  # times the best so far, for a candidate's first run
_SCREEN_UNTIL, _SEARCH_UNTIL = 0.3, 0.75  # shares of the time
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 15
_LEAST_SPEEDUP = 1.05
_SHORT_RUN = 0.05  # seconds; a shorter one is made twice


def tune(
    A: Any,
    b: Any,
    *,
    time_limit: float = 60.0,
    candidates: str | Iterable[str] = "all",
    rtol: float = 1e-8,
    atol: float = 0.0,
    memory_limit: float | None = None,
    threads: int | None = None,
    block_size: int | None = None,
    near_null: Any = None,
    null_space: Any = None,
    model: ModelName = None,
) -> Settings:
    """Searches the best few candidates' parameters, for at most about `time_limit` seconds of solving.

    The result is for `solve(..., settings=)`, and is the automatic solver itself unless something measured
    clearly faster. The other options are those of `solve`. If that cannot solve the system, `SolveError` is raised.
    """
    options = {name: value for name, value in locals().items() if name not in ("A", "b", "time_limit")}
    return Tuner(OwnBench(A, b, options), time_limit).run()


class Bench(Protocol):
    """One system on one engine."""

    engine: str
    ranking: list[str]

    def parameters(self, name: str) -> tuple[Parameter, ...]: ...

    def timed(self, settings: Settings, limit: float | None) -> tuple[float, Solution]: ...


class OwnBench:
    engine = OWN

    def __init__(self, A: Any, b: Any, options: dict[str, Any]) -> None:
        checked, matrix = Options(**options), as_matrix(A)
        self._A, self._b, self._options = A, b, options | {"candidates": checked.names}
        self._threads = useful_threads(matrix, checked.threads)
        self.ranking = checked.advisor.advise(matrix, checked.names, 1, checked.block_size).ranking

    def parameters(self, name: str) -> tuple[Parameter, ...]:
        team = Parameter(THREADS, self._threads, tuple(range(1, self._threads + 1)))
        own = () if candidate(name).preconditioner.exact else candidate(name).parameters
        return (*own, team) if self._threads > 1 else own

    def timed(self, settings: Settings, limit: float | None) -> tuple[float, Solution]:
        return timed_solve(self._A, self._b, settings=settings, time_limit=limit, **self._options)


class Tuner:
    def __init__(self, bench: Bench, time_limit: float, on_progress: Callable[[float], object] = float) -> None:
        self._bench, self._time_limit, self._on_progress = bench, amount("time_limit", time_limit), on_progress
        self._untuned = Settings(speedup=1.0, engine=bench.engine)
        self._trials: list[tuple[float, Settings]] = []
        self.searches: dict[str, tuple[Sequence[Parameter], Search]] = {}
        self.spent, solution = bench.timed(self._untuned, self._time_limit)
        if not solution.solved:
            raise SolveError(solution)
        self._wanted = (Status.CONVERGED, solution.status)
        self.default_seconds = self._best = self.spent
        self.measurements = 0

    def run(self) -> Settings:
        screened = dict.fromkeys(self._bench.ranking, math.inf)
        for name in self._bench.ranking:
            if self._has_time(_SCREEN_UNTIL):
                screened[name] = self._screen(Settings(name, engine=self._bench.engine))
        tunable = [name for name in sorted(screened, key=screened.__getitem__) if self._bench.parameters(name)]
        for k, name in enumerate(hopeful := tunable[:_SEARCHED]):
            now = self.spent / self._time_limit
            self._search(name, until=now + (_SEARCH_UNTIL - now) / (len(hopeful) - k))
        return self._confirmed()

    def _screen(self, settings: Settings) -> float:
        """Seconds; infinite for a failure, or for a run that is far behind the best."""
        seconds, steps = self._time(settings, _PATIENCE * self._best)
        if seconds < _SHORT_RUN:
            seconds = min(seconds, self._time(settings, _PATIENCE * self._best)[0])
        self._best, self.measurements = min(self._best, seconds), self.measurements + 1
        self._trials.append((seconds, dataclasses.replace(settings, iterations=steps)))
        return seconds

    def _time(self, settings: Settings, limit: float | None) -> tuple[float, int]:
        seconds, solution = self._bench.timed(settings, limit)
        self.spent += seconds
        self._on_progress(min(self.spent / self._time_limit, 1.0))
        fell_back = solution.recommendation is not None and settings.candidate != "auto"
        steps = max(column.iterations for column in solution.columns or [solution])
        return seconds if solution.status in self._wanted and not fell_back else math.inf, steps

    def _has_time(self, until: float) -> bool:
        """Keeps enough back for the fewest rounds of confirming."""
        reserve = _FEWEST_ROUNDS * (self.default_seconds + self._best) + self._best
        return self.spent < min(until * self._time_limit, self._time_limit - reserve)

    def _search(self, name: str, until: float) -> None:
        parameters, tried = self._bench.parameters(name), dict[Point, Settings]()

        def measure(point: Point, limit: float) -> Timing:
            values = {p.name: p.values[k] for p, k in zip(parameters, point, strict=True)}
            settings, began = Settings(name, values, engine=self._bench.engine), self.spent
            seconds, steps = self._time(settings, limit := min(limit, _PATIENCE * self._best))
            self.measurements += 1
            if seconds < math.inf:
                tried[point] = dataclasses.replace(settings, iterations=steps)
            return (
                Timing(limit, stopped=True) if seconds == math.inf and self.spent - began >= limit else Timing(seconds)
            )

        start = tuple(p.values.index(p.default) for p in parameters)
        search = Search([Axis(len(p.values)) for p in parameters], start)
        if search.run(measure, lambda: self._has_time(until)) is not None:
            self._trials += [(search.seconds(point), tried[point]) for point in search.leaders()[:_FINALISTS]]
            self._best = min(self._best, *(seconds for seconds, _ in self._trials))
            self.searches[name] = parameters, search

    def _race(self, contestants: list[Settings], seconds: float, fewest: int) -> list[float]:
        """Median times over interleaved rounds."""
        rounds: list[list[float]] = []
        until = self.spent + seconds
        while len(rounds) < fewest or (len(rounds) < _MOST_ROUNDS and self.spent + sum(rounds[-1]) < until):
            rounds.append([self._time(each, None)[0] for each in contestants])
        return [statistics.median(times) for times in zip(*rounds, strict=True)]

    def _confirmed(self) -> Settings:
        """The least of many noisy times is too low, so the winner is picked, and then judged, on fresh runs."""
        leaders = [each for seconds, each in sorted(self._trials, key=lambda trial: trial[0]) if seconds < math.inf]
        if not (leaders := leaders[:_FINALISTS]):
            return self._untuned
        winner = leaders[0]
        if self._has_time(1 - len(leaders) * self._best / self._time_limit):
            times = self._race(leaders, (self._time_limit - self.spent) / 3, 1)
            winner = leaders[times.index(min(times))]
        self.default_seconds, tuned = self._race([self._untuned, winner], self._time_limit - self.spent, _FEWEST_ROUNDS)
        speedup = self.default_seconds / tuned
        return dataclasses.replace(winner, speedup=round(speedup, 3)) if speedup >= _LEAST_SPEEDUP else self._untuned
