"""The page's account of a solve. Verdict, story and plot all come from one column's Solution, so they agree."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.core.blocks import Ranks
from precondor.core.null_space import listed
from precondor.core.report import digits_in_words
from precondor.core.solution import Attempt, Solution
from precondor.core.verdict import VERDICTS
from precondor.errors import Status

_FEWEST_GOOD_DIGITS = 3  # what the default error limit gives
_PLOTTED_STEPS = 2000
_ENDINGS = {
    Status.CONVERGED: "solved the system",
    Status.ROUNDING_LIMIT: "got as close as the computer's rounding allows",
    Status.INACCURATE: "made the equations balance, but could not make sure of x",
    Status.ABANDONED: "was set aside, because another way now looked quicker",
    Status.STAGNATION: "stopped making progress",
    Status.BREAKDOWN: "could not go on",
    Status.SETUP_FAILED: "could not be prepared for this matrix",
    Status.INCONSISTENT: "could not make the equations balance",
    Status.ITERATION_LIMIT: "used up its steps",
    Status.TIME_LIMIT: "needed more time than this service allows",
    Status.MEMORY_LIMIT: "needed more memory than this service allows",
    Status.STOPPED: "was stopped",
}
_ELSEWHERE = "The Python code below has no such limit on your own machine."
_LIMITS = {
    Status.TIME_LIMIT: f"It needs more time than this service allows. {_ELSEWHERE}",
    Status.MEMORY_LIMIT: f"It needs more memory than this service allows. {_ELSEWHERE}",
}
_REMEDY = "Look for a missing boundary condition or ground, or for equations that repeat others."
_SINGULAR = "A is singular, or too nearly so for the computer's rounding"
_SENSITIVE = "The equations balance, but A is so sensitive that this says little about x."
_RESIDUAL = "The residual is how far Ax still is from b, as a share of b. The dashed line is the aim, 1e-8."


class Tone(StrEnum):
    """From best to worst."""

    GOOD = "good"
    DOUBTFUL = "doubtful"
    BAD = "bad"


class Verdict(NamedTuple):
    tone: Tone
    headline: str
    explanation: str


class Plot(NamedTuple):
    """`residual` is that of the x at the end, and `steps` has pairs of a step and its residual."""

    steps: list[tuple[int, float]]
    residual: float
    caption: str


class Account(NamedTuple):
    """`column` is the one that the story and the plot tell of, where b has several."""

    verdict: Verdict
    column: int | None
    first_tried: str | None
    story: list[str]
    plot: Plot | None
    detail: str


def account(solution: Solution, is_trial: bool) -> Account:
    columns = solution.columns or [solution]
    verdicts = [_trial_verdict(each) if is_trial else _verdict(each) for each in columns]
    worst = max(range(len(columns)), key=lambda k: _badness(columns[k], verdicts[k]))
    told, several = columns[worst], len(columns) > 1
    is_rest = told.status == Status.INCONSISTENT  # its attempts and history may be for only a part of b
    return Account(
        _for_columns(columns, verdicts, worst) if several else verdicts[0],
        worst if several else None,
        told.attempts[0].candidate if told.attempts and not is_rest else None,
        _story_of_no_solution(told, is_trial) if is_rest else _story(told),
        None if _is_zero(told) else _plot(told),
        f"For the made-up b: {told.message}" if is_trial else told.message,
    )


def numbered(noun: str, chosen: Array) -> str:
    """In the solver's own words, so that the two count alike."""
    return listed(noun, chosen, 0, Ranks())


def is_singular(solution: Solution) -> bool:
    """Whether the solver has shown it to be so."""
    has_no_estimate = solution.solved and solution.error_estimate is None and solution.status != Status.INACCURATE
    return has_no_estimate or solution.null_space is not None or solution.status == Status.INCONSISTENT


def _is_zero(solution: Solution) -> bool:
    return solution.solved and not solution.x.any()


def _badness(solution: Solution, verdict: Verdict) -> tuple[bool, bool, int, int]:
    return not solution.solved, not _is_zero(solution), list(Tone).index(verdict.tone), -(solution.trusted_digits or 0)


def _verdict(solution: Solution) -> Verdict:
    if solution.status == Status.INCONSISTENT:
        cause = "The equations contradict each other, so no x satisfies them all."
        return Verdict(Tone.BAD, "This system has no solution.", f"{cause} Check b. {_REMEDY}")
    if not solution.solved:
        return Verdict(Tone.BAD, "No usable x was found.", _cause_of_failure(solution))
    if _is_zero(solution):
        return Verdict(Tone.DOUBTFUL, "b is zero, so x = 0 fits.", "If A is singular, other answers fit too.")
    trusted, at_floor = solution.trusted_digits or 0, solution.status == Status.ROUNDING_LIMIT
    floor = f"The computer's rounding leaves a residual of {solution.residual:.1e}, short of the aim. " * at_floor
    if solution.status == Status.INACCURATE and not trusted:
        return Verdict(Tone.BAD, "Do not rely on x.", f"{_SENSITIVE} No digit of it is certain.")
    if is_singular(solution):
        return Verdict(Tone.DOUBTFUL, "x is one solution of many.", f"{floor}{_SINGULAR}, so others fit just as well.")
    digits = f"{digits_in_words(trusted)} Digits count from the largest entry of x."
    if solution.status == Status.INACCURATE or trusted < _FEWEST_GOOD_DIGITS:
        return Verdict(Tone.DOUBTFUL, "Use x with care.", f"{floor}x is less accurate than usual. {digits}")
    if at_floor:
        return Verdict(Tone.DOUBTFUL, "x can be used, but Ax is not as close to b as usual.", floor + digits)
    return Verdict(Tone.GOOD, "x can be used.", digits)


def _cause_of_failure(solution: Solution) -> str:
    if solution.status in _LIMITS:
        return _LIMITS[solution.status]
    outcome = _SENSITIVE if solution.converged else "No method found an x with digits that can be trusted."
    cause = f"{_SINGULAR}." if is_singular(solution) else "A common cause is that A is singular or nearly so."
    return f"{outcome} {cause} {_REMEDY}"


def _trial_verdict(solution: Solution) -> Verdict:
    """It speaks of A alone: the user gave no b, and gets no x."""
    headline = "This was only a trial, with a made-up b."
    if _is_zero(solution):
        return Verdict(Tone.BAD, headline, "A holds only zeros, so there is nothing to solve.")
    if is_singular(solution) and solution.status not in _LIMITS:
        found = f"{_SINGULAR}, so your own b will have no solution or many. {_REMEDY}"
    elif not solution.solved:
        found = f"It failed. {_cause_of_failure(solution)}"
    elif digits := solution.trusted_digits:
        found = f"It reached about {digits} correct digit{'s' * (digits > 1)}. Give your own b to get an x."
    else:
        found = _SENSITIVE
    return Verdict(Tone.BAD if _verdict(solution).tone == Tone.BAD else Tone.DOUBTFUL, headline, found)


def _for_columns(columns: list[Solution], verdicts: list[Verdict], worst: int) -> Verdict:
    tone, headline, explanation = verdicts[worst]
    alike = np.array([each.headline == headline for each in verdicts])
    solved = np.array([each.solved for each in columns])
    if alike.all():
        return Verdict(tone, f"All {len(columns):,} columns of b: {headline}", explanation)
    rest = ""
    if (unsolved := ~solved & ~alike).any():
        rest += f" The solver also failed on {numbered('column', unsolved)}."
    if (others := solved & ~alike).any():
        until = "" if solved.all() else ", but x is offered only when all are solved"
        rest += f" The solver found an x for {numbered('column', others)}{until}."
    return Verdict(tone, f"{numbered('column', alike).capitalize()} of b: {headline}", explanation + rest)


def _story_of_no_solution(solution: Solution, is_trial: bool) -> list[str]:
    b = "the made-up b" if is_trial else "b"
    return [
        f"It found a part of {b} that Ax cannot match, whatever x is.",
        f"The closest x that it found still leaves a residual of {solution.residual:.1e}.",
    ]


def _story(solution: Solution) -> list[str]:
    """One sentence for each attempt, and one for the outcome."""
    if _is_zero(solution):
        return ["There was nothing to solve."]
    attempts = solution.attempts
    told = [_told(each, solution, {earlier.candidate for earlier in attempts[:k]}) for k, each in enumerate(attempts)]
    if len(attempts) > 1:
        told.insert(0, "The ranking is only a forecast, so the solver watches its progress and switches when need be.")
    if not solution.solved:
        return [*told, "It ended without a usable x."]
    return [*told, f"It ended at a residual of {solution.residual:.1e}."]


def _told(attempt: Attempt, solution: Solution, earlier: set[str]) -> str:
    name, count = attempt.candidate, attempt.iterations
    # The final verdict may overrule an attempt's own.
    overruled = attempt.status in VERDICTS and attempt.status != solution.status
    ending = "found an x that fell short" if overruled else _ENDINGS[attempt.status]
    steps = f", after {count:,} step{'s' * (count != 1)}" if count else ""
    return f"{name}{', tried again,' * (name in earlier)} {ending}{steps}."


def _plot(solution: Solution) -> Plot | None:
    residual = solution.residual
    if not np.isfinite(residual):
        return None
    if solution.status == Status.INCONSISTENT:
        return Plot([], residual, f"{_RESIDUAL} The solid line is the closest that the solver could get.")
    history = solution.history.copy()
    if not solution.converged:  # a method's running estimate goes on falling where the true residual cannot
        history[1:] = np.maximum(history[1:], residual)
    history[-1] = residual
    steps = np.unique(np.linspace(0, len(history) - 1, _PLOTTED_STEPS).round().astype(int)).tolist()
    caption = f"{_RESIDUAL} The dot is where the solver ended."
    if solution.converged and _verdict(solution).tone != Tone.GOOD:
        caption += " It reached the aim, but for this A a small residual does not pin x down."
    return Plot([(step, float(history[step])) for step in steps if np.isfinite(history[step])], residual, caption)
