"""Puts the verdict on a story into a Solution, and into words."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple, Protocol, cast

import numpy as np

from precondor.advisor.recommendation import Recommendation
from precondor.compiled.jit import Array
from precondor.errors import PrecondorWarning, Status
from precondor.krylov.equations import Norms
from precondor.preconditioners.candidates import Candidate, candidate
from precondor.solver.contest import SINGULAR
from precondor.solver.options import Options
from precondor.solver.solution import Attempt, Solution
from precondor.solver.story import Story
from precondor.solver.verdict import VERDICTS, Answer, Knowledge

_SINGULAR_REMEDY = "Look for a missing boundary condition or ground, or for equations that repeat others."
_CALLER = 6  # frames from the warning to the call of `solve`
Advice = Recommendation | Callable[[], Recommendation] | None


class Guide(Protocol):
    """What led the solve: the `Driver`, or its counterpart for PETSc."""

    @property
    def options(self) -> Options: ...
    @property
    def advice(self) -> Recommendation | None: ...
    @property
    def first(self) -> Candidate: ...
    @property
    def empty_lines(self) -> str: ...


class Settled(NamedTuple):
    answer: Answer
    size: Norms  # of b
    history: list[float]  # from before the first step


def report(driver: Guide, story: Story, x: Array, first_residual: float) -> Solution:
    (found, knowledge, error), equations, demands = story.best, story.task.equations, story.task.demands
    status = story.task.verdict(story.best) or (Status.STAGNATION if story.status in VERDICTS else story.status)
    solved, size = status in VERDICTS, equations.size
    estimated = solved and knowledge in (Knowledge.ESTIMATED, Knowledge.UNFINISHED) and demands.error_limit is not None
    singular = f"A is singular: {driver.empty_lines}." if driver.empty_lines else ""
    if solved and knowledge == Knowledge.SINGULAR:
        singular = "A is singular to working precision, so x is one of many that fit; null_space can pin it down."
    remedy = _SINGULAR_REMEDY if story.detail == SINGULAR and not solved else status.remedy
    message = " ".join(filter(None, (_account(story, status), singular, remedy)))
    short_of_digits = estimated and error > (demands.error_limit or 0)
    if status == Status.INACCURATE or short_of_digits or (solved and singular):
        warnings.warn(message, PrecondorWarning, stacklevel=_CALLER)
    return Solution(
        x=x,
        converged=bool(found.norms.plain <= demands.target.plain),
        status=status,
        iterations=len(story.history),
        residual=found.norms.plain / size.plain,
        scaled_residual=found.norms.scaled / size.scaled if size.scaled else 0.0,
        preconditioner=story.winner.preconditioner_name,
        method=story.winner.method_name,
        history=np.array([first_residual / size.plain, *story.history]),
        attempts=story.attempts,
        recommendation=driver.advice,
        message=message,
        backward_error=found.backward_error,
        error_estimate=(error if math.isfinite(error) else 1.0) if estimated else None,
    )


def settled(clean: Settled, x: Array, chosen: Candidate, advice: Advice, detail: str = "") -> Solution:
    """For an answer that `is_clean`, from one attempt."""
    (found, knowledge, error), size, history = clean
    steps, residual, estimated = len(history) - 1, history[-1], knowledge is Knowledge.ESTIMATED
    return Solution(
        x=x,
        converged=True,
        status=Status.CONVERGED,
        iterations=steps,
        residual=residual,
        scaled_residual=found.norms.scaled / size.scaled,
        preconditioner=chosen.preconditioner_name,
        method=chosen.method_name,
        history=np.array(history),
        attempts=[Attempt(chosen.name, Status.CONVERGED, steps, residual, detail)],
        recommendation=cast(Recommendation, advice),
        message=_converged(chosen.name, steps, residual, trusted_digits(error) if estimated else ""),
        backward_error=found.backward_error,
        error_estimate=error if estimated else None,
    )


def unworked(driver: Guide, zeros: Array, status: Status, message: str) -> Solution:
    """x = 0: the answer if b is zero, and otherwise a column that was never begun."""
    converged = status == Status.CONVERGED
    residual = 0.0 if converged else 1.0
    return Solution(
        x=zeros,
        converged=converged,
        status=status,
        iterations=0,
        residual=residual,
        scaled_residual=residual,
        preconditioner=driver.first.preconditioner_name,
        method=driver.first.method_name,
        history=np.array([residual]),
        attempts=[],
        recommendation=driver.advice,
        message=message,
        backward_error=residual,
        error_estimate=0.0 if converged and driver.options.automatic else None,
    )


def _account(story: Story, status: Status) -> str:
    (found, knowledge, error), equations, demands = story.best, story.task.equations, story.task.demands
    residual, how = found.norms.plain / equations.size.plain, f"{story.winner.name} in {len(story.history):,} steps"
    digits = trusted_digits(error) if knowledge == Knowledge.ESTIMATED else ""
    if status == Status.CONVERGED:
        return _converged(story.winner.name, len(story.history), residual, digits)
    if status == Status.ROUNDING_LIMIT:
        limit = f"The residual, {residual:.1e}, is as small as double precision allows."
        return f"Solved with {how}. {limit} {digits}".rstrip()
    if status == Status.INACCURATE:
        if not found.meets(demands.target):
            scaled = found.norms.scaled / equations.size.scaled
            doubt = f"{scaled:.1e} with the rows scaled, so x may be far off"
        elif knowledge == Knowledge.ESTIMATED:
            doubt = f"A is so ill-conditioned that the error in x is about {error:.0e}"
        else:
            doubt = f"A may be so ill-conditioned that x is far off, and that was not ruled out ({story.detail})"
        return f"The residual is {residual:.1e}, but {doubt}. {digits or 'No digit of x is certain.'}"
    account = f"Not solved ({status}): {story.detail}. The residual is {residual:.1e}."
    refused = (each for each in story.attempts if each.status == Status.MEMORY_LIMIT != status)
    if too_large := next((each for each in refused if candidate(each.candidate).preconditioner.exact), None):
        account += f" A complete factorisation might succeed with a higher memory_limit: {too_large.detail}."
    return account


def _converged(name: str, steps: int, residual: float, digits: str) -> str:
    return f"Converged with {name} in {steps:,} steps, to a residual of {residual:.1e}. {digits}".rstrip()


def trusted_digits(error: float) -> str:
    digits = math.floor(-math.log10(error)) if 0 < error < 1 else 0
    if digits < 1:
        return "No digit of x can be trusted."
    return f"About {digits} digit{'s' * (digits > 1)} of x can be trusted."
