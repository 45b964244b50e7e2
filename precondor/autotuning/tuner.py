"""Measures one function's versions: on copies when asked to, and otherwise on its real calls.

Once the caller has allowed runs on copies, by `tune` or `compare`, no version serves a real call before it has agreed
with the first at that call's key.
"""

import atexit
import contextlib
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
from precondor.autotuning.checking import Call, Reference, UncopiableError, raised
from precondor.autotuning.problem import Problem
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
        self._may_copy = wishes.compare is not None
        self._cold_runs, self._records = 0, None
        if wishes.store:
            from precondor.autotuning.records import Records

            self._records = Records(wishes.store, function, space)
            atexit.register(self._save_progress)

    def call(self, key: Hashable, call: Call) -> Any:
        """Runs once on the caller's arguments. A call from another thread or from within itself is no measurement."""
        problem = self._problem(key)
        if call.kwargs.keys() & self._space.parameters.keys():
            return self._bound(self._beside_given(problem, call))(*call.args, **call.kwargs)
        if not self._measuring.acquire(blocking=False):
            return self._bound(self._safest(problem))(*call.args, **call.kwargs)
        try:
            return self._measured(key, problem, call)
        finally:
            self._measuring.release()

    def _safest(self, problem: Problem) -> Point:
        """For a call that cannot wait for a check."""
        if not self._may_copy or problem.best in problem.verified:
            return problem.best
        return next((each for each in problem.sound if each in problem.verified), self._space.first)

    def _beside_given(self, problem: Problem, call: Call) -> Point:
        """With a parameter of the caller's, the best setting makes another version, which needs its own check."""
        best, first = problem.best, self._space.first
        given = {name: call.kwargs[name] for name in self._space.parameters if name in call.kwargs}
        if not self._may_copy or len(given) == len(best) or best == first:
            return best
        if (mix := (best, repr(given))) not in problem.mixes:
            problem.mixes[mix] = False  # meanwhile, for calls from within the check
            reference = Reference(self._wishes.compare)
            rest = Call(call.args, {name: each for name, each in call.kwargs.items() if name not in given})
            versions = [functools.partial(self._bound(each), **given) for each in (first, best)]
            with contextlib.suppress(UncopiableError):
                faults = [reference.fault_of(each, rest) for each in versions]
                problem.mixes[mix] = faults[-1] is None
        return best if problem.mixes[mix] else first

    def _next_verified(self, problem: Problem, call: Call) -> Point | None:
        """Drops those that fail their check on the way. None if too many have raised, or no version is left."""
        reference, errors = Reference(self._wishes.compare), 0
        while (point := problem.next()) is not None and self._may_copy and point not in problem.verified:
            if not reference.is_set and (trusted := self._reference_of(problem)) != point:
                if not reference.fault_of(self._bound(trusted), call):
                    problem.verified.add(trusted)
                elif trusted in problem.verified:  # it has run before, so the fault lies in the arguments
                    return None
            if fault := reference.fault_of(self._bound(point), call):
                problem.drop(point, fault)
            else:
                problem.verified.add(point)
            problem.is_checked = True
            self._unsaved.add(problem)
            if (errors := errors + (not reference.is_set)) > self._most_errors:
                return None
        return point

    def _measured(self, key: Hashable, problem: Problem, call: Call) -> Any:
        try:
            point = self._next_verified(problem, call)
        except UncopiableError:
            return self._bound(self._safest(problem))(*call.args, **call.kwargs)
        if point is None:
            if not problem.verified:  # every version has raised, which speaks against the arguments
                self._problems[problem.key] = self._begun(problem.key)
            return self._bound(self._reference_of(problem))(*call.args, **call.kwargs)
        if problem.settled:
            self._settle(key, problem)
            return self.settled[key](*call.args, **call.kwargs)
        self._unsaved.add(problem)
        try:
            run = self._run(point, call)
        except Exception as error:
            if point not in problem.sound and point not in problem.verified:
                problem.drop(point, raised(error))
                error.add_note(f"autotune was trying {self._space.text(point)}, and has dropped that.")
            raise
        self._note(problem, point, run)
        return run.result

    def tune(self, key: Hashable, call: Call) -> dict[str, Any]:
        if given := call.kwargs.keys() & self._space.parameters.keys():
            raise InputError(f"tune chooses {min(given)} itself, so it cannot be given.")
        with self._measuring:
            self._allow_copies()
            problem = self._checked_search(self._problem(key), call)
            self._problems[problem.key] = problem
            self._unsaved.add(problem)
            self._settle(key, problem)
        if faults := problem.faults:
            point, fault = next(iter(faults.items()))
            first = f"{self._space.text(point)}: {fault.detail}"
            message = f"{self._name} has {len(faults)} dropped, which report() lists. The first is {first}."
            warnings.warn(message, PrecondorWarning, stacklevel=3)
        return self._space.setting(problem.best)

    def _checked_search(self, earlier: Problem, call: Call) -> Problem:
        """Starts afresh, so that every time is from these very arguments."""
        problem = Problem(earlier.key, self._space, self._space.first)
        hint = earlier.best if earlier.best != self._space.first else None
        reference, errors = Reference(self._wishes.compare), list[Exception]()
        deadline = time.perf_counter() + self._wishes.time_limit
        while (point := hint if hint and problem.sound else problem.next()) is not None:
            if problem.settled or (time.perf_counter() > deadline and problem.sound):
                break
            own = call.copied()
            try:
                run = self._run(point, own)
            except Exception as error:
                errors.append(error.with_traceback(None) if errors else error)
                problem.drop(point, raised(error))
                if not problem.sound and len(errors) > self._most_errors:
                    break
            else:
                if fault := reference.fault_in(run.result, own):
                    problem.drop(point, fault)
                else:
                    problem.verified.add(point)
                    self._note(problem, point, run)
            hint = None if hint in problem.search.timings else hint
        if not problem.sound:
            errors[0].add_note("Every version that autotune tried has raised.")
            raise errors[0]
        problem.settled, problem.is_checked = problem.best, True
        problem.verified.add(problem.best)
        return problem

    def _allow_copies(self) -> None:
        """What real calls have settled on so far is checked at its next call."""
        if not self._may_copy:
            self._may_copy = True
            self.settled.clear()

    @property
    def _most_errors(self) -> int:
        """Before any version has run. More speak against the arguments."""
        return sum(axis.size for axis in self._space.axes)

    def _reference_of(self, problem: Problem) -> Point:
        """The first version, unless that cannot run at this key and another can."""
        first = self._space.first
        return first if first in problem.verified else min(problem.verified, default=first)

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
        if any(each.is_checked for each in loaded):
            self._allow_copies()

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
