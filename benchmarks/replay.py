"""Plays the scheduler on recorded labels, so that a change to it can be judged on thousands of systems in seconds.

A run that was stopped succeeds after twice what its last look promised, and a check. No candidate gains from another's
x, and an analysis that is refused costs what `cost.work` expects.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from precondor.core import scheduler
from precondor.core.scheduler import CostEstimate, Situation, TimeSlice
from precondor.cost.budget import WORK_SECONDS
from precondor.errors import Status
from precondor_training.dataset import Race
from precondor_training.labelling.table import Label, Look
from precondor_training.standard_time import standard

_GROWTH = 1.2  # of the work, between two looks
_OVER_PROMISE, _WITH_CHECK = 2.0, 1.8
_MOST_TURNS = 60
Forecaster = Callable[[Look, CostEstimate], float]


class Run(NamedTuple):
    """In counted work. `end` is infinite for one that was stopped before its first look."""

    setup: float
    end: float
    built: bool
    succeeds: bool


def run_of(label: Label) -> Run:
    setup, built = label.setup_work or 0.0, label.iteration_seconds > 0
    stopped = not label.checked_seconds and (label.lower_bound or (label.status == Status.CONVERGED and label.looks))
    done = (label.work or 0.0) - setup
    if stopped and label.looks:
        last = label.looks[-1]
        promised = max(last.work + _OVER_PROMISE * last.needs, _GROWTH * done)
        return Run(setup, promised * (1.0 if last.checking else _WITH_CHECK), built, True)
    return Run(setup, math.inf if stopped else done, built, bool(label.checked_seconds))


def _looks(label: Label, end: float) -> Iterator[Look]:
    for look, later in zip(label.looks, [*(each.work for each in label.looks[1:]), end], strict=False):
        while look.work < later:
            yield look
            done = (_GROWTH - 1) * look.work
            look = look._replace(work=look.work + done, needs=max(look.needs - done, look.needs / 2, done))


def played(race: Race, estimates: list[CostEstimate], forecaster: Forecaster, give_up: float) -> float:
    """Standard seconds until a candidate has succeeded; infinite if none does by `give_up`."""
    slices: list[TimeSlice] = []
    waiting: dict[str, tuple[Iterator[Look], float]] = {}
    situation, seconds = Situation(estimates, 1, slices, waiting), 0.0
    while seconds < give_up and len(slices) < _MOST_TURNS and (action := scheduler.next_action(situation)):
        name, label = action.name, race[action.name]
        estimate, run, whole = next(each for each in estimates if each.name == name), run_of(label), standard(label)
        setup = 0.0 if name in waiting else run.setup
        needed = setup if run.built or run.end < math.inf else scheduler.UNFINISHED_SETUP * setup
        if needed > action.setup_limit * (1 if estimate.exact else scheduler.SETUP_OVERRUN):
            analysis = 0.0 if any(turn.name == name for turn in slices) else min(estimate.analysis, needed / 2)
            lost = analysis if estimate.exact else scheduler.SETUP_OVERRUN * action.setup_limit
            slices.append(TimeSlice(name, lost, needs=needed * estimate.exact, built=False))
            seconds += lost * WORK_SECONDS
            continue
        seconds += (name not in waiting) * whole.setup * (needed / setup if setup else 1)
        if not run.built:
            if estimate.exact and run.end == math.inf:
                return seconds
            slices.append(TimeSlice(name, needed, built=False, failed=True))
            continue
        rate = (whole.total - whole.setup) / max((label.work or 0.0) - run.setup, 1.0)
        looks, began = waiting.pop(name, None) or (_looks(label, run.end), 0.0)
        for look in looks:
            progress = TimeSlice(name, setup, look.work - began, forecaster(look, estimate))
            if seconds + rate * progress.iteration > give_up or scheduler.should_leave(situation, action, progress):
                waiting[name] = looks, look.work
                break
        else:
            progress = TimeSlice(
                name, setup, (run.end if run.succeeds else min(run.end, label.work or 0.0)) - began, failed=True
            )
        seconds += rate * progress.iteration
        if progress.failed and run.succeeds:
            return seconds
        slices.append(progress)
    return math.inf
