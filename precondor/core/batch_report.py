"""Puts the answers to a batch into one Solution. Each system's own is made only if it is read."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.core.batch_check import Checked
from precondor.core.report import digits_in_words, digits_of, together, worst_of
from precondor.core.solution import Attempt, Solution, changed
from precondor.core.thresholds import SAMPLE_SAFETY, USUAL_SLACK
from precondor.errors import Status

_CANDIDATE = "lu_symmetric"


def batch_solution(
    checked: Checked | None, alone: Mapping[int, Solution], shape: tuple[int, ...], dtype: Any
) -> Solution:
    """`alone` has the systems that were not solved side by side."""
    x = np.empty(shape, dtype) if checked is None else checked.x.transpose(0, 2, 1).reshape(shape)
    for k, solution in alone.items():
        x[k] = solution.x
    alone = {k: changed(solution, x=x[k]) for k, solution in alone.items()}
    telling = dict(alone)
    if checked and len(alone) < len(x):
        passed = checked.passed.all(axis=1)
        for field in (checked.residual, checked.backward_error, checked.error, checked.condition):
            k = int(np.where(passed, field.max(axis=1), -1).argmax())
            telling[k] = telling.get(k) or _system(checked, x, k)
    solutions = list(telling.values())
    worst = list(telling)[worst_of(solutions)]
    return changed(
        together(x, solutions),
        iterations=sum(each.iterations for each in alone.values()) + (len(x) - len(alone)) * x[0, 0].size,
        message=f"System {worst}: {telling[worst].message}",
        columns=functools.partial(_systems, checked, x, alone) if checked else solutions,
    )


def _systems(checked: Checked, x: Array, alone: Mapping[int, Solution]) -> list[Solution]:
    return [alone.get(k) or _system(checked, x, k) for k in range(len(x))]


def _system(checked: Checked, x: Array, k: int) -> Solution:
    if x.ndim == 2:
        return _column(checked, x[k], (k, 0))
    return together(x[k], [_column(checked, column, (k, side)) for side, column in enumerate(x[k].T)])


def _column(checked: Checked, x: Array, place: tuple[int, int]) -> Solution:
    residual, scaled_residual, backward_error, error, condition = (float(each[place]) for each in checked[2:])
    digits = digits_of(error, condition)
    return Solution(
        x=x,
        converged=True,
        status=Status.CONVERGED,
        iterations=1,
        residual=residual,
        scaled_residual=scaled_residual,
        preconditioner=_CANDIDATE,
        method="gmres",
        history=np.array([1.0, residual]),
        attempts=[Attempt(_CANDIDATE, Status.CONVERGED, 1, residual, "side by side with others of the batch")],
        recommendation=None,
        message=f"Converged with {_CANDIDATE}, to a residual of {residual:.1e}. {digits_in_words(digits)}",
        backward_error=backward_error,
        error_estimate=max(error / (USUAL_SLACK * SAMPLE_SAFETY), EPSILON),
        condition_estimate=condition,
        trusted_digits=digits,
    )
