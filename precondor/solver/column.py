"""Solves for one right-hand side, in units near 1, and says how it went."""

import math
import warnings
from collections.abc import Callable

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import norm
from precondor.cost.budget import Budget
from precondor.errors import PrecondorWarning, Status
from precondor.krylov.equations import Iterate, MatrixEquations, Norms, satisfies
from precondor.matrix.canonical import times_power_of_two
from precondor.solver.driver import Driver
from precondor.solver.singular import empty_lines, known_obstacle
from precondor.solver.solution import Solution
from precondor.solver.story import Story


def solve_column(
    driver: Driver, b: Array, x0: Array | None, budget: Budget, on_iterate: Callable[[Array], object] | None = None
) -> Solution:
    return Column(driver, b, x0, budget, on_iterate).solve()


class Column:
    """`story` is None if b is zero."""

    def __init__(
        self, driver: Driver, b: Array, x0: Array | None, budget: Budget, on_iterate: Callable[[Array], object] | None
    ) -> None:
        matrix, options = driver.matrix, driver.options
        self._driver, self._start = driver, Iterate(np.zeros_like(b), Norms(0.0, 0.0))
        self.story: Story | None = None
        largest = float(np.abs(b.view(np.float64)).max())
        if largest == 0:
            return
        exponent = math.frexp(largest)[1]
        self._shift = shift = exponent - matrix.exponent
        atol = float(times_power_of_two(np.array([options.atol]), -exponent)[0]) if options.atol else 0.0
        equations = MatrixEquations(matrix, times_power_of_two(b, -exponent), options.rtol, atol, options.automatic)
        self._start.norms = equations.size
        if x0 is not None:
            guess = _measured(equations, times_power_of_two(x0, -shift))
            # A guess so far off that its rounding errors would swamp the answer is no help.
            self._start = guess if guess.norms.plain < 1e4 * equations.size.plain else self._start
        self.story = Story(equations, self._start, budget, driver.first)
        if on_iterate:
            self.story.on_iterate = lambda x: on_iterate(times_power_of_two(x, shift))

    def solve(self) -> Solution:
        driver, story = self._driver, self.story
        if story is None:
            x, names = self._start.x, (driver.first.preconditioner_name, driver.first.method_name)
            return Solution(
                x, True, Status.CONVERGED, 0, 0.0, 0.0, *names, np.zeros(1), [], driver.advice, "b is zero."
            )
        if not satisfies(story.best.norms, story.equations.target) and story.status != Status.STOPPED:
            _run(driver, story)
        if driver.null_space:
            _remove_null_part(driver, story)
        x = times_power_of_two(story.best.x, self._shift)
        if abs(self._shift) > 400:
            x = _within_range(story, x, -self._shift)
        return _conclude(driver, story, x, self._start)


def _measured(equations: MatrixEquations, x: Array) -> Iterate:
    return Iterate(x, equations.residual(x, np.empty_like(x)))


def _run(driver: Driver, story: Story) -> None:
    equations, start = story.equations, story.best
    obstacle = known_obstacle(driver.matrix, equations.b, driver.null_space)
    if obstacle and norm(obstacle.part) > equations.target.plain:
        story.obstacle = obstacle
    else:
        driver.run(story)
    if not (obstacle := story.obstacle):
        return
    # What remains of b can be solved for, which gives a least-squares solution.
    x, rest = start.x if obstacle.x is None else obstacle.x, equations.b - obstacle.part
    if obstacle.x is None and norm(rest) > 1e-14 * equations.size.plain:
        story.equations = MatrixEquations(driver.matrix, rest, driver.options.rtol, 0.0, False)
        story.best = _measured(story.equations, x)
        driver.run(story)
        x, story.equations = story.best.x, equations
    story.best, story.status, story.detail = _measured(equations, x), Status.INCONSISTENT, obstacle.why


def _remove_null_part(driver: Driver, story: Story) -> None:
    assert driver.null_space
    for _ in range(2):
        solved = satisfies(story.best.norms, story.equations.target)
        story.best = _measured(story.equations, story.best.x - driver.null_space.part_of(story.best.x))
        if not solved or satisfies(story.best.norms, story.equations.target):
            return
        driver.run(story)


def _within_range(story: Story, x: Array, exponent: int) -> Array:
    """The answer may overflow or underflow in the caller's units, and it is that x which counts."""
    x = x if np.isfinite(x).all() else np.zeros_like(x)
    solved = story.best.norms.plain <= story.equations.target.plain
    story.best = _measured(story.equations, times_power_of_two(x, exponent))
    if solved and not story.best.norms.plain <= story.equations.target.plain:
        story.status, story.detail = Status.BREAKDOWN, "x lies outside the range of double precision"
    return x


def _conclude(driver: Driver, story: Story, x: Array, start: Iterate) -> Solution:
    size, target, norms = story.equations.size, story.equations.target, story.best.norms
    residual, scaled = norms.plain / size.plain, norms.scaled / size.scaled if size.scaled else 0.0
    converged, status, steps = bool(norms.plain <= target.plain), story.status, len(story.history)
    if converged:
        status = Status.CONVERGED if norms.scaled <= target.scaled else Status.INACCURATE
    elif status == Status.CONVERGED:
        status = Status.STAGNATION
    empty = empty_lines(driver.matrix)
    if status == Status.CONVERGED:
        message = f"Converged with {story.winner.name} in {steps:,} steps, to a residual of {residual:.1e}."
    elif status == Status.INACCURATE:
        message = f"The residual is {residual:.1e}, but {scaled:.1e} with the rows scaled, so x may be far off."
    else:
        message = f"Not solved ({status}): {story.detail}. The residual is {residual:.1e}."
        if status in (Status.STAGNATION, Status.BREAKDOWN) and any(
            a.candidate == "lu" and a.iterations for a in story.attempts
        ):
            message += (
                " A complete factorisation failed too, so A is singular or too ill-conditioned for this tolerance."
            )
    message = " ".join(filter(None, (message, empty and f"A is singular: {empty}.", status.remedy)))
    if status == Status.INACCURATE or (converged and empty):
        warnings.warn(message, PrecondorWarning, stacklevel=6)
    history = np.array([start.norms.plain / size.plain, *story.history])
    names = story.winner.preconditioner_name, story.winner.method_name
    return Solution(
        x, converged, status, steps, residual, scaled, *names, history, story.attempts, driver.advice, message
    )
