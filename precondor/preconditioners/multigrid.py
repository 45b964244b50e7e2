"""What the multigrid preconditioners share: a hierarchy for A, and its coarsening kept for the next matrix."""

import dataclasses
import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.factor.analysis import Analysis
from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.multigrid.coarsening import Scheme
from precondor.multigrid.components import Components
from precondor.multigrid.descent import Choices, build
from precondor.multigrid.numbering import numbered
from precondor.preconditioners.base import Setup

SWEEPS = Parameter("sweeps", 1, (1, 2, 3, 4))
_MOST_DRIFT = 4.0  # between the diagonal entries that have grown most and least, since the coarsening was chosen


class _Kept(NamedTuple):
    starts: "weakref.ref[Array]"  # the matrices of a sequence share their indices while the pattern lasts
    diagonal: Array
    settings: dict[str, float]
    choices: Choices


def system(
    setup: Setup, name: str, components: Callable[[], Components], scheme: Scheme, modes: Array | None = None
) -> Preconditioned:
    matrix, analysis, began = setup.matrix, setup.analyses.setdefault(name, Analysis()), setup.budget.work
    kept: _Kept | None = analysis.kept.pop("coarsening", None)
    if kept is None or kept.starts() is not matrix.rows.starts or kept.diagonal.dtype != matrix.dtype:
        kept = _fresh(setup, Choices(numbered(matrix.rows, components(), setup.budget)))
    elif kept.settings != setup.choices or _has_drifted(kept.diagonal, matrix.diagonal):
        kept = _fresh(setup, dataclasses.replace(kept.choices, by_level=[]))
    hierarchy = build(matrix.rows, modes, scheme, kept.choices, setup.team, setup.budget)
    analysis.kept["coarsening"], analysis.renewal = kept, setup.budget.work - began
    return setup.system(setup.cycle_of(hierarchy, sweeps_of(setup)))


def sweeps_of(setup: Setup) -> int:
    return int(SWEEPS.chosen(setup.choices))


def _fresh(setup: Setup, choices: Choices) -> _Kept:
    return _Kept(weakref.ref(setup.matrix.rows.starts), setup.matrix.diagonal, dict(setup.choices), choices)


def _has_drifted(before: Array, now: Array) -> bool:
    with np.errstate(all="ignore"):
        growth = np.abs(now / before)
        return not growth.max() <= _MOST_DRIFT * growth.min()
