"""The frame of a public call: its clock, its progress, and how it ends."""

import contextlib
import logging
from collections.abc import Iterator

from precondor import display, progress
from precondor.core.options import Options
from precondor.core.solution import Solution, SolveError
from precondor.cost.budget import Budget
from precondor.cost.logbook import LOGGER, Logbook


def begun(options: Options) -> contextlib.AbstractContextManager[Budget]:
    budget = Budget.starting_now(options.time_limit)
    return _shown(budget) if options.progress else contextlib.nullcontext(budget)


@contextlib.contextmanager
def _shown(budget: Budget) -> Iterator[Budget]:
    with progress.status(budget.logbook.__str__):
        yield budget


def delivered(solution: Solution, options: Options, logbook: Logbook) -> Solution:
    solution.seconds.update(logbook.seconds())
    if options.progress or LOGGER.isEnabledFor(logging.INFO):
        ending = f"{solution.message} It took {display.durations(solution.seconds)}."
        LOGGER.info("%s", ending)
        if options.progress:
            display.tell(f"precondor: {ending}")
    if options.raise_on_failure and not solution.solved:
        raise SolveError(solution)
    return solution
