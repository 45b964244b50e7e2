"""Runs several right-hand sides together through a method's block form."""

import dataclasses
import math

import numpy as np

from precondor.compiled.jit import Array
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.krylov.equations import Iterate, MatrixEquations, Norms
from precondor.krylov.iteration import Iteration
from precondor.matrix.canonical import Matrix
from precondor.solver.contest import rules_for
from precondor.solver.course import Outcome
from precondor.solver.driver import Driver
from precondor.solver.story import Story
from precondor.solver.verdict import Answer

WIDEST_BLOCK = 8  # the dense work for each column grows with the width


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


def run_together(driver: Driver, stories: list[Story]) -> None:
    """Gives the first candidate one turn. A column that is still unsolved then goes on alone."""
    stories = [story for story in stories if not story.best.found.meets(story.task.equations.target)]
    if len(stories) < 2:
        return
    budget = stories[0].budget
    driver.prepare_first(budget)
    if not (prepared := driver.prepared) or prepared.stale:
        return
    plan = dataclasses.replace(driver.executor.plan_for(prepared.candidate), columns=len(stories))
    try:
        method = prepared.candidate.method.make(prepared.system, plan, Budget(memory=prepared.memory_left / 2))
    except Halt:
        return
    each = [story.task.equations for story in stories]
    sizes = np.array([[equations.size.plain] for equations in each])
    rtol = min(equations.target.plain / equations.size.plain for equations in each)
    block = BlockEquations(driver.matrix, np.array([equations.b for equations in each]) / sizes, rtol)
    x = np.array([story.best.found.x for story in stories]) / sizes
    run = Iteration(block, method, block.measure(x, np.empty_like(x))).run(rules_for(stories[0], driver.executor))
    for story, equations, row in zip(stories, each, run.best.x * sizes, strict=True):
        found = equations.measure(row)
        status, detail = (Status.CONVERGED, "") if found.meets(equations.target) else (run.status, run.detail)
        detail = "; ".join(filter(None, (f"in a block of {len(stories)}", detail)))
        story.record(prepared.candidate, Outcome(Answer(found), status, detail, run.history))
