"""Runs several right-hand sides together through a method's block form."""

import dataclasses
import math

import numpy as np

from precondor.compiled.jit import Array
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.krylov.equations import Iterate, MatrixEquations, Norms, satisfies
from precondor.krylov.iteration import Run, iterate
from precondor.matrix.canonical import Matrix
from precondor.solver.driver import Driver
from precondor.solver.story import Story

WIDEST_BLOCK = 8  # the dense work for each column grows with the width


class BlockEquations:
    """One right-hand side of unit length to a row. A block is as far from solved as its worst row."""

    def __init__(self, matrix: Matrix, b: Array, rtol: float) -> None:
        self.b, self.row_scale = b, matrix.row_scale
        self.size, self.target = Norms(1.0, 0.0), Norms(rtol, math.inf)
        self._each = [MatrixEquations(matrix, row, rtol, 0.0, False) for row in b]

    def residual(self, x: Array, r: Array) -> Norms:
        return Norms(float(np.max([each.residual(x[k], r[k]).plain for k, each in enumerate(self._each)])), 0.0)


def run_together(driver: Driver, stories: list[Story]) -> None:
    """Gives the first candidate one turn. A column that is still unsolved then goes on alone."""
    stories = [story for story in stories if not satisfies(story.best.norms, story.equations.target)]
    if len(stories) < 2:
        return
    budget = stories[0].budget
    driver.prepare_first(budget)
    if not (prepared := driver.prepared) or prepared.stale:
        return
    plan = dataclasses.replace(driver.plan, columns=len(stories))
    try:
        method = prepared.candidate.method.make(prepared.system, plan, Budget(memory=prepared.memory_left / 2))
    except Halt:
        return
    sizes = np.array([[story.equations.size.plain] for story in stories])
    rtol = min(story.equations.target.plain / story.equations.size.plain for story in stories)
    equations = BlockEquations(driver.matrix, np.array([story.equations.b for story in stories]) / sizes, rtol)
    x = np.array([story.best.x for story in stories]) / sizes
    run = iterate(equations, method, Iterate(x, equations.residual(x, np.empty_like(x))), driver.rules(stories[0]))
    for story, row in zip(stories, run.best.x * sizes, strict=True):
        best = Iterate(row, story.equations.residual(row, np.empty_like(row)))
        solved = best.norms.plain <= story.equations.target.plain
        story.status = Status.CONVERGED if solved else run.status
        story.detail = "; ".join(filter(None, (f"in a block of {len(stories)}", "" if solved else run.detail)))
        story.record(prepared.candidate, Run(best, story.status, story.detail, history=run.history))
