"""Solves for one right-hand side, in units near 1, and brings x back to the caller's."""

import math
from collections.abc import Callable

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import norm
from precondor.cost.budget import Budget
from precondor.errors import Status
from precondor.krylov.equations import MatrixEquations
from precondor.matrix.canonical import times_power_of_two
from precondor.solver.course import Task, plain_task
from precondor.solver.driver import Driver
from precondor.solver.report import report, unworked
from precondor.solver.singular import known_obstacle
from precondor.solver.solution import Solution
from precondor.solver.story import Story
from precondor.solver.verdict import Answer

_WORST_GUESS = 1e4  # times b: the rounding errors of a guess that leaves more would swamp the answer
_NOTHING_LEFT = 1e-14  # of b
_SAFE_EXPONENT = 400


def solve_column(
    driver: Driver, b: Array, x0: Array | None, budget: Budget, on_iterate: Callable[[Array], object] | None = None
) -> Solution:
    return Column(driver, b, x0, budget, on_iterate).solve()


def _task_for(driver: Driver, b: Array, atol: float) -> Task:
    equations = MatrixEquations(driver.matrix, b)
    demands = driver.options.demands(equations.size, atol)
    equations.target = demands.stopping_target
    return Task(equations, demands, bool(driver.null_space or driver.empty_lines), driver.null_space)


class Column:
    """`story` is None if b is zero."""

    def __init__(
        self, driver: Driver, b: Array, x0: Array | None, budget: Budget, on_iterate: Callable[[Array], object] | None
    ) -> None:
        options, self._driver, self._b = driver.options, driver, b
        self.story: Story | None = None
        largest = float(np.abs(b.view(np.float64)).max())
        if largest == 0:
            return
        exponent = math.frexp(largest)[1]
        self._shift = shift = exponent - driver.matrix.exponent
        atol = float(times_power_of_two(np.array([options.atol]), -exponent)[0]) if options.atol else 0.0
        task = _task_for(driver, times_power_of_two(b, -exponent), atol)
        guess = None if x0 is None else task.equations.measure(times_power_of_two(x0, -shift))
        if guess is None or not guess.norms.plain < _WORST_GUESS * task.equations.size.plain:
            guess = task.equations.at_zero()
        self._first_residual = guess.norms.plain
        self.story = Story(task, Answer(guess), budget, driver.first, options.max_iterations, device=options.device)
        if on_iterate:
            self.story.on_iterate = lambda x: on_iterate(times_power_of_two(x, shift))

    def solve(self) -> Solution:
        driver, story = self._driver, self.story
        if story is None:
            return unworked(driver, np.zeros_like(self._b), Status.CONVERGED, "b is zero.")
        _run(driver, story)
        if driver.null_space:
            _remove_null_part(driver, story)
        x = times_power_of_two(story.best.found.x, self._shift)
        if max(abs(self._shift), abs(math.frexp(story.best.found.largest)[1])) > _SAFE_EXPONENT:
            x = _within_range(story, x, -self._shift)
        return report(driver, story, x, self._first_residual)


def _run(driver: Driver, story: Story) -> None:
    task, start = story.task, story.best.found
    equations = task.equations
    obstacle = known_obstacle(driver.matrix, equations.b, driver.null_space)
    if obstacle and norm(obstacle.part) > equations.target.plain and start.norms.plain > equations.target.plain:
        story.obstacle = obstacle
    else:
        driver.run(story)
    if not (obstacle := story.obstacle):
        return
    # What remains of b can be solved for, which gives a least-squares solution.
    x, rest = start.x if obstacle.x is None else obstacle.x, equations.b - obstacle.part
    if obstacle.x is None and norm(rest) > _NOTHING_LEFT * equations.size.plain:
        story.task = plain_task(driver.matrix, rest, driver.options.rtol)._replace(singular=True)
        story.best = Answer(story.task.equations.measure(x))
        driver.run(story)
        x, story.task = story.best.found.x, task
    story.best, story.status, story.detail = Answer(equations.measure(x)), Status.INCONSISTENT, obstacle.why


def _remove_null_part(driver: Driver, story: Story) -> None:
    assert driver.null_space
    for reruns_left in (2, 1, 0):
        solved, x = story.task.is_final(story.best), story.best.found.x
        story.best = story.best._replace(found=story.task.equations.measure(x - driver.null_space.part_of(x)))
        if not (solved and reruns_left) or story.task.is_final(story.best):
            return
        driver.run(story)


def _within_range(story: Story, x: Array, exponent: int) -> Array:
    """The answer may overflow or underflow in the caller's units, and it is that x which counts."""
    x = x if np.isfinite(x).all() else np.zeros_like(x)
    solved, equations = story.task.verdict(story.best), story.task.equations
    story.best = story.best._replace(found=equations.measure(times_power_of_two(x, exponent)))
    if solved and not story.task.verdict(story.best):
        story.status, story.detail = Status.BREAKDOWN, "x lies outside the range of double precision"
    return x
