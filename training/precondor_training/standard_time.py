"""Turns a label's counted work into the seconds of a standard machine, so that labels from anywhere agree.

The counts leave out what a call costs Python, and some passes over A. `python -m benchmarks.standard_time` fits the
rates below to measured times, and says how far they are off.
"""

from typing import NamedTuple

from precondor.cost.budget import WORK_SECONDS
from precondor.errors import Status
from precondor.preconditioners.candidates import candidate
from precondor_training.labelling.table import Label


class Rate(NamedTuple):
    """In work: for each unit that was counted, for each of a product with A, and for the call.

    `uncached` is the share by which a counted unit costs more once A is far too large for the cache.
    """

    counted: float
    product: float
    call: float
    uncached: float = 0.0

    def seconds(self, counted: float, label: Label) -> float:
        counted *= 1 + self.uncached * label.nnz / (label.nnz + _CACHED_ENTRIES)
        return (self.counted * counted + self.product * (label.nnz + 2 * label.n) + self.call) * WORK_SECONDS


class Spent(NamedTuple):
    """Seconds. Of a run that was stopped, `total` is a lower bound."""

    setup: float
    total: float


_CACHED_ENTRIES = 1e6
_USUAL_SETUP = Rate(1.0, 0.0, 6.5e5)
_SETUPS = {
    "none": Rate(1.0, 0.2, 1.3e5),
    "jacobi": Rate(1.0, 0.5, 1.7e5),
    "gauss_seidel": Rate(2.0, 0.0, 2.3e5),
    "ilu0_diagonal": Rate(1.7, 0.0, 2.1e5),
    "ilu0": Rate(0.7, 10.0, 2e5),
    "ilut": Rate(0.75, 10.0, 2.6e5),
    "amg_rs": Rate(1.4, 0.0, 9e5),
    "amg_sa": Rate(1.45, 0.0, 1.4e6),
    "ilu_robust": Rate(0.95, 8.0, 5.4e5),
    "block_ilu0": Rate(1.0, 16.0, 3e5),
    "schur": Rate(1.0, 3.0, 4e6),
    "lu": Rate(0.75, 30.0, 5e5),
    "lu_symmetric": Rate(1.1, 0.0, 6.5e5),
}
_REFINING, _CYCLING = Rate(1.1, 8.0, 2.5e5), Rate(0.92, 0.0, 4.5e5, 0.25)
_GMRES, _SHORT_RECURRENCE = Rate(0.74, 4.0, 3.3e5, 0.6), Rate(0.62, 4.0, 3.1e5, 0.6)


def rates_of(name: str) -> tuple[Rate, Rate]:
    """For the set-up, and for all that follows."""
    chosen = candidate(name)
    setup = _SETUPS.get(chosen.preconditioner_name, _USUAL_SETUP)
    if chosen.preconditioner.threaded:
        return setup, _REFINING if chosen.preconditioner.exact else _CYCLING
    return setup, _GMRES if chosen.method.monotone else _SHORT_RECURRENCE


def measured(label: Label) -> Spent:
    stopped_at = label.limit_seconds if label.status == Status.TIME_LIMIT else label.verified_seconds or label.seconds
    return Spent(label.setup_seconds, label.full_seconds or stopped_at)


def standard(label: Label) -> Spent:
    """As measured, where nothing was counted."""
    if label.work is None or label.setup_work is None:
        return measured(label)
    first, rest = rates_of(label.candidate)
    setup = first.seconds(label.setup_work, label)
    return Spent(setup, setup + rest.seconds(label.work - label.setup_work, label))
