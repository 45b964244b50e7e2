"""Turns a function's searches into entries of its store, and back."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from precondor.autotuning import keys, store
from precondor.autotuning.problem import Fault, Problem
from precondor.autotuning.space import Space
from precondor.errors import InputError, PrecondorWarning
from precondor.lazy import cached_property
from precondor.tuning.search import Point, Timing


class Records:
    def __init__(self, path: Path, function: Callable[..., Any], space: Space) -> None:
        self._path, self._function, self._space = path, function, space
        self._own = {"function": keys.name_of(function), "machine": keys.machine()}
        self._own["digest"] = keys.digest_of(function, space)

    @cached_property
    def _callees(self) -> str:
        """Not before the first call, since they may be defined below the function."""
        return keys.digest_of_callees(self._function, self._space)

    def load(self, known: set[keys.Key]) -> list[Problem]:
        """Those of this function, as it is now, on this machine."""
        entries = (each for each in store.read(self._path) if self._own.items() <= vars(each).items())
        return [self._problem(each) for each in entries if tuple(each.key) not in known]

    def save(self, problem: Problem) -> None:
        """A call that has run must still return its result, so a failure here only warns."""
        labels, timings = self._space.labels, problem.search.timings
        fields = {
            "key": problem.key,
            "settled": problem.settled and labels(problem.settled),
            "checked": problem.is_checked and (not problem.settled or problem.settled in problem.verified),
            "callees": self._callees,
            "measured": [
                {"setting": labels(point), "seconds": [float(f"{each.seconds:.4g}") for each in timings[point]]}
                for point in problem.sound
            ],
            "dropped": [{"setting": labels(point), **fault._asdict()} for point, fault in problem.faults.items()],
        }
        try:
            store.write(self._path, store.Entry.model_validate(self._own | fields))
        except (OSError, InputError) as error:
            warnings.warn(f"The tuning was not stored in {self._path}: {error}", PrecondorWarning, stacklevel=2)

    def _problem(self, entry: store.Entry) -> Problem:
        problem = Problem(tuple(entry.key), self._space, self._space.first)
        for measured in entry.measured:
            for seconds in measured.seconds:
                problem.search.tell(self._point(measured.setting), Timing(seconds))
        for dropped in entry.dropped:
            problem.drop(self._point(dropped.setting), Fault(dropped.cause, dropped.detail))
        problem.settled = self._point(entry.settled) if entry.settled else None
        problem.is_checked = entry.checked
        if problem.settled and entry.checked and entry.callees == self._callees:
            problem.verified.add(problem.settled)
        return problem

    def _point(self, setting: store.Setting) -> Point:
        try:
            return tuple(each.labels.index(setting[name]) for name, each in self._space.parameters.items())
        except (KeyError, ValueError):
            raise InputError(f"{self._path} has a damaged entry. Delete the file to start afresh.") from None
