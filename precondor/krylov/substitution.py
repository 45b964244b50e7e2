"""Solves with a complete factorisation, without a Krylov method, whose every step would apply it twice."""

import dataclasses

import numpy as np

from precondor.compiled.callback import raise_pending
from precondor.errors import Status
from precondor.krylov.equations import WIDE_FLOOR, Iterate, MatrixEquations
from precondor.krylov.iteration import Rules, Run, arrival
from precondor.krylov.method import Preconditioned

_MOST_STEPS, _USEFUL_GAIN = 4, 0.1


def substitute(equations: MatrixEquations, system: Preconditioned, start: Iterate, rules: Rules) -> Run:
    """Refines while that gains well. If the run has not arrived, a Krylov method is to go on from it."""
    found, r, history = start, equations.b.copy(), list[float]()
    if start.largest:
        equations.measure(start.x, r)
    while len(history) < min(rules.max_steps, _MOST_STEPS):
        rules.budget.work += system.product.work
        x = system.inverse(r)
        raise_pending()
        if found.largest:
            with np.errstate(all="ignore"):
                x += found.x
        latest = equations.measure(x, r)
        if not (latest.meets(equations.target) or latest.above_floor < _USEFUL_GAIN * found.above_floor):
            if history and (run := arrival(found, equations.target, latest.norms.plain / found.norms.plain)):
                return dataclasses.replace(run, history=history)
            break
        found = latest
        history.append(found.norms.plain / equations.size.plain)
        if run := arrival(found, equations.target):
            return dataclasses.replace(run, history=history)
    if found.beats(start, equations.target):
        return Run(found, Status.STAGNATION, history=history)
    # Near the floor, the true x may leave more than x = 0 does, and no Krylov method would go there.
    if history and found.at_floor(equations.target, WIDE_FLOOR):
        return Run(found, Status.ROUNDING_LIMIT, history=history)
    return Run(start, Status.STAGNATION, history=history)
