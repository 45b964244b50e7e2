"""Measures one function's versions: on copies when asked to, and otherwise on its real calls."""

import atexit
import copy
import functools
import threading
import time
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numba.core import event

from precondor.autotuning import keys
from precondor.autotuning.comparing import difference
from precondor.autotuning.problem import Fault, Problem
from precondor.autotuning.report import Report
from precondor.autotuning.space import Space
from precondor.errors import InputError, PrecondorWarning
from precondor.tuning.search import Point

_MOST_COLD_RUNS = 3  # in a row; a function that always compiles is then timed with that


@dataclass(frozen=True)
class Wishes:
    store: Path | None
    compare: Callable[..., Any] | None
    time_limit: float


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Run(NamedTuple):
    result: Any
    seconds: float
    compiled: bool


class Tuner:
    """`settled` has what to call for each key whose search is over."""

    def __init__(self, function: Callable[..., Any], space: Space, wishes: Wishes) -> None:
        self._function, self._space, self._wishes, self._name = function, space, wishes, keys.name_of(function)
        self.settled: dict[Hashable, Callable[..., Any]] = {}
        self._problems: dict[keys.Key, Problem] = {}
        self._unsaved: set[Problem] = set()
        self._measuring = threading.Lock()
        self._cold_runs, self._records = 0, None
        if wishes.store:
            from precondor.autotuning.records import Records

            self._records = Records(wishes.store, function, space)
            atexit.register(self._save_progress)

    def call(self, key: Hashable, call: Call) -> Any:
        """Runs the function exactly once. A call from another thread or from within itself is no measurement."""
        problem = self._problem(key)
        if call.kwargs.keys() & self._space.parameters.keys() or not self._measuring.acquire(blocking=False):
            return self._bound(problem.best)(*call.args, **call.kwargs)
        try:
            return self._measured(key, problem, call)
        finally:
            self._measuring.release()

    def _measured(self, key: Hashable, problem: Problem, call: Call) -> Any:
        if (point := None if problem.settled else problem.next()) is None:
            if problem.settled:
                self._settle(key, problem)
                return self.settled[key](*call.args, **call.kwargs)
            # Every version has raised, which speaks against the arguments.
            problem = self._problems[problem.key] = self._begun(problem.key)
            point = problem.next() or self._space.first
        self._unsaved.add(problem)
        try:
            run = self._run(point, call)
        except Exception as error:
            if point not in problem.sound:
                problem.drop(point, Fault("raised", _told(error)))
                error.add_note(f"autotune was trying {self._space.text(point)}, and has dropped that.")
            raise
        self._note(problem, point, run)
        return run.result

    def tune(self, key: Hashable, call: Call) -> dict[str, Any]:
        if given := call.kwargs.keys() & self._space.parameters.keys():
            raise InputError(f"tune chooses {min(given)} itself, so it cannot be given.")
        with self._measuring:
            problem = self._checked_search(self._problem(key), call)
            self._problems[problem.key] = problem
            self._unsaved.add(problem)
            self._reopen_discredited()
            self._settle(key, problem)
        if faults := problem.faults:
            point, fault = next(iter(faults.items()))
            first = f"{self._space.text(point)}: {fault.detail}"
            message = f"{self._name} has {len(faults)} dropped, which report() lists. The first is {first}."
            warnings.warn(message, PrecondorWarning, stacklevel=3)
        return self._space.setting(problem.best)

    def _checked_search(self, earlier: Problem, call: Call) -> Problem:
        """Starts afresh, since real calls were never checked. The first version that runs sets what all must give."""
        problem = Problem(earlier.key, self._space, self._space.first)
        hint = earlier.best if earlier.best != self._space.first else None
        expected, errors, deadline = None, list[Exception](), time.perf_counter() + self._wishes.time_limit
        while (point := hint if hint and problem.sound else problem.next()) is not None:
            if time.perf_counter() > deadline and problem.sound:
                break
            own = _copied(call)
            try:
                run = self._run(point, own)
            except Exception as error:
                errors.append(error.with_traceback(None) if errors else error)
                problem.drop(point, Fault("raised", _told(error)))
                if not problem.sound and len(errors) > sum(axis.size for axis in self._space.axes):
                    break
            else:
                found = self._outcome(run.result, own)
                expected = expected or found
                if found is not expected and (how := difference(expected, found)):
                    problem.drop(point, Fault("differs", f"beside the first version, {how}"))
                else:
                    self._note(problem, point, run)
            hint = None if hint in problem.search.timings else hint
        if not problem.sound:
            errors[0].add_note("Every version that autotune tried has raised.")
            raise errors[0]
        problem.settled, problem.is_checked = problem.best, True
        return problem

    def _outcome(self, result: Any, call: Call) -> dict[str, Any]:
        if compare := self._wishes.compare:
            return {"what compare gives": compare(result, *call.args, **call.kwargs)}
        return {"the result": result} | {
            f"argument {k}": each for k, each in (*enumerate(call.args), *call.kwargs.items())
        }

    def report(self) -> Report:
        self._load()
        return Report(self._name, self._space, list(self._problems.values()))

    def _bound(self, point: Point) -> Callable[..., Any]:
        return functools.partial(self._function, **self._space.setting(point))

    def _run(self, point: Point, call: Call) -> _Run:
        version = self._bound(point)
        with event.install_recorder("numba:compiler_lock") as compiling:
            began = time.perf_counter()
            result = version(*call.args, **call.kwargs)
            seconds = time.perf_counter() - began
        return _Run(result, seconds, bool(compiling.buffer))

    def _note(self, problem: Problem, point: Point, run: _Run) -> None:
        is_warm = problem.is_warm(point) and not run.compiled
        self._cold_runs = 0 if is_warm else self._cold_runs + 1
        if is_warm or self._cold_runs > _MOST_COLD_RUNS:
            problem.note(point, run.seconds)

    def _problem(self, key: Hashable) -> Problem:
        if (flat := keys.flattened(key)) not in self._problems:
            self._load()
        return self._problems.get(flat) or self._problems.setdefault(flat, self._begun(flat))

    def _load(self) -> None:
        loaded = self._records.load(set(self._problems)) if self._records else []
        self._problems |= {each.key: each for each in loaded}
        for problem in (each for each in loaded if not each.settled):
            self._warn_off(problem)
        if loaded:
            self._reopen_discredited()

    def _reopen_discredited(self) -> None:
        """Real calls may have settled on a version that `tune` has since found wrong at another size."""
        problems = list(self._problems.values())
        for problem in (each for each in problems if any(map(each.is_discredited_by, problems))):
            del self._problems[problem.key]
            self._problems[problem.key] = self._begun(problem.key)
            self.settled.clear()

    def _begun(self, key: keys.Key) -> Problem:
        known = [each for each in list(self._problems.values()) if each.sound]
        nearest = min(known, key=lambda each: keys.distance(each.key, key), default=None)
        problem = Problem(key, self._space, nearest.best if nearest else self._space.first)
        self._warn_off(problem)
        return problem

    def _warn_off(self, problem: Problem) -> None:
        for other in list(self._problems.values()):
            problem.avoid_faults_of(other)

    def _settle(self, key: Hashable, problem: Problem) -> None:
        self.settled[key] = self._bound(problem.best)
        if self._records and problem in self._unsaved:
            self._records.save(problem)
        self._unsaved.discard(problem)

    def _save_progress(self) -> None:
        """So that short runs add up to a search."""
        assert self._records
        for problem in self._unsaved.intersection(self._problems.values()):
            if problem.sound:
                self._records.save(problem)


def _copied(call: Call) -> Call:
    try:
        return copy.deepcopy(call)
    except (TypeError, RuntimeError, copy.Error) as error:
        raise InputError(f"tune works on copies, and the arguments cannot be copied: {error}") from error


def _told(error: Exception) -> str:
    return f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
