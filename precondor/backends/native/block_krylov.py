"""Runs several right-hand sides together through a method's block form."""

import dataclasses
import math

import numpy as np

from precondor.compiled.jit import Array
from precondor.core.attempt import Outcome
from precondor.core.state import SolveState
from precondor.core.verdict import Answer
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.krylov.equations import Iterate, MatrixEquations, Norms
from precondor.krylov.iteration import Iteration
from precondor.krylov.method import Plan, Preconditioned
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.candidates import Candidate

WIDEST = 8  # the dense work for each column grows with the width


class BlockEquations:
    """One right-hand side of unit length to a row. A block is as far from solved as its worst row."""

    def __init__(self, matrix: Matrix, b: Array, rtol: float) -> None:
        self.b, self.row_scale = b, matrix.row_scale
        self.size, self.target = Norms(1.0, 0.0), Norms(rtol, math.inf)
        self._each = [MatrixEquations(matrix, row) for row in b]

    def measure(self, x: Array, r: Array) -> Iterate:
        rows = [each.measure(x[k], r[k]) for k, each in enumerate(self._each)]
        rounding = Norms(max(row.rounding.plain for row in rows), 0.0)
        return Iterate(x, Norms(max(row.norms.plain for row in rows), 0.0), rounding)


def iterate(chosen: Candidate, system: Preconditioned, plan: Plan, memory: float, states: list[SolveState]) -> None:
    states = [state for state in states if not state.best.found.meets(state.equations.target)]
    if len(states) < 2:
        return
    try:
        method = chosen.method.make(system, dataclasses.replace(plan, columns=len(states)), Budget(memory=memory))
    except Halt:
        return
    each = [state.equations for state in states]
    sizes = np.array([[equations.size.plain] for equations in each])
    rtol = min(equations.target.plain / equations.size.plain for equations in each)
    block = BlockEquations(each[0].matrix, np.array([equations.b for equations in each]) / sizes, rtol)
    x = np.array([state.best.found.x for state in states]) / sizes
    run = Iteration(block, method, block.measure(x, np.empty_like(x))).run(states[0].rules())
    for state, equations, row in zip(states, each, run.best.x * sizes, strict=True):
        found = equations.measure(row)
        status, detail = (Status.CONVERGED, "") if found.meets(equations.target) else (run.status, run.detail)
        state.record(chosen, Outcome(Answer(found), status, detail, run.history), f"in a block of {len(states)}")
