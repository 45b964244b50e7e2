"""What the page says, for someone who has never heard of a preconditioner."""

from typing import NamedTuple

from precondor.compiled.jit import Array
from precondor.core.report import digits_in_words
from precondor.core.solution import Attempt, Solution
from precondor.errors import Status
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import candidate

_ENDINGS = {
    Status.CONVERGED: "solved the system",
    Status.ROUNDING_LIMIT: "got as close as the computer's rounding allows",
    Status.INACCURATE: "made the equations balance, but could not make sure of x",
    Status.ABANDONED: "was set aside, because another way now looked quicker",
    Status.STAGNATION: "stopped making progress",
    Status.BREAKDOWN: "could not go on",
    Status.SETUP_FAILED: "could not be prepared for this matrix",
    Status.INCONSISTENT: "found that the equations contradict each other",
    Status.ITERATION_LIMIT: "used up its steps",
    Status.TIME_LIMIT: "needed more time than this service allows",
    Status.MEMORY_LIMIT: "needed more memory than this service allows",
    Status.STOPPED: "was stopped",
}
_ELSEWHERE = "The Python code below has no such limit on your own machine."
_CAUSES = {
    Status.INCONSISTENT: (
        "The equations contradict each other, so no x satisfies them all. "
        "Check b, and look for a missing boundary condition or ground."
    ),
    Status.TIME_LIMIT: f"It needs more time than this service allows. {_ELSEWHERE}",
    Status.MEMORY_LIMIT: f"It needs more memory than this service allows. {_ELSEWHERE}",
}
_NO_PROGRESS = (
    "No method could make the equations balance. Most often A is singular or nearly so: "
    "look for a missing boundary condition or ground, or for equations that repeat others."
)
_ONE_OF_MANY = "A is singular, so other answers fit just as well, and no digit of this one is certain."
_SENSITIVE = "The equations balance, but A is so sensitive that this says little about x."


class Verdict(NamedTuple):
    tone: str  # good, doubtful or bad
    headline: str
    explanation: str


def verdict(solution: Solution, made_up_rhs: bool) -> Verdict:
    if not solution.solved:
        headline = (
            "This system has no solution." if solution.status == Status.INCONSISTENT else "No usable x was found."
        )
        return Verdict("bad", headline, _CAUSES.get(solution.status, _NO_PROGRESS))
    found = _worth_of_x(solution.status, solution.error_estimate, solution.trusted_digits or 0)
    if made_up_rhs:
        headline = "This was only a trial, with a made-up b."
        return Verdict("doubtful", headline, f"Give your own b for an x that you can use. {found.explanation}")
    return found


def _worth_of_x(status: Status, error: float | None, trusted: int) -> Verdict:
    digits = "" if error is None else "x is exact." if error == 0 else digits_in_words(trusted)
    if status == Status.INACCURATE:
        if trusted:
            return Verdict("doubtful", "Use x with care.", f"It is less accurate than usual. {digits}")
        return Verdict("bad", "Do not rely on x.", f"{_SENSITIVE} No digit of it is certain.")
    if error is None:
        return Verdict("doubtful", "x is one solution of many.", _ONE_OF_MANY)
    return Verdict("good", "x can be used.", f"{digits} Digits count from the largest entry of x.")


def story(solution: Solution) -> list[str]:
    """One sentence for each attempt, and why the last is not the one that was ranked first."""
    attempts = (solution.columns[0] if solution.columns else solution).attempts
    if not (attempts and solution.recommendation):
        return []
    told = [_told(attempt, {each.candidate for each in attempts[:k]}) for k, attempt in enumerate(attempts)]
    if attempts[0].candidate != (first := solution.recommendation.ranking[0]):
        told.insert(0, f"{first} was ranked first, but for this b another way looked quicker.")
    elif len(attempts) > 1:
        told.insert(0, "The ranking is only a forecast, so the solver watches its progress and switches when need be.")
    return told


def _told(attempt: Attempt, earlier: set[str]) -> str:
    name, count = attempt.candidate, attempt.iterations
    steps = f" after {count:,} step{'s' * (count != 1)}" if count else ""
    return f"{name}{', tried again,' * (name in earlier)} {_ENDINGS[attempt.status]}{f',{steps}' if steps else ''}."


def meaning_of(name: str) -> str:
    chosen = candidate(name)
    return (
        chosen.preconditioner.plain
        if chosen.preconditioner.exact
        else f"{chosen.preconditioner.plain} {chosen.method.plain}"
    )


def confidence(chance: float | None) -> str:
    return (
        "" if chance is None else f"The model gives it a {chance:.0%} chance of being within a quarter of the fastest."
    )


def size_of_matrix(traits: Traits) -> str:
    kinds = ["complex"] * traits.is_complex + ["Hermitian" if traits.is_complex else "symmetric"] * traits.hermitian
    return ", ".join([f"{traits.n:,} × {traits.n:,}", f"{traits.nnz:,} stored entries", *kinds])


def size_of_rhs(b: Array) -> str:
    numbers = f"{len(b):,} {'complex ' * (b.dtype.kind == 'c')}number{'s' * (len(b) > 1)}"
    return numbers if b.ndim == 1 else f"{b.shape[1]:,} right-hand sides of {numbers}"


def not_square(rows: int, columns: int) -> str:
    if 1 in (rows, columns):
        return f"it is a single list of {rows * columns:,} numbers. If it is your b, give it as b."
    return f"it is {rows:,} × {columns:,}, and this page needs a square matrix. In Python, precondor.lstsq takes any."
