"""One right-hand side: corrects x until the verdict is final, and calls for a stronger preconditioner if it is not."""

import math

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.core.solution import Attempt
from precondor.core.thresholds import CONTRACTION, MOST_REFINEMENTS
from precondor.core.verdict import Answer, is_better, is_final, tolerances_for, verdict
from precondor.cost.logbook import LOGGER, Stage
from precondor.errors import Halt, Status
from precondor.krylov.equations import Norms
from precondor.least_squares.problem import Problem
from precondor.least_squares.pseudo_inverse import PseudoInverse
from precondor.least_squares.side import Effort, Stronger

METHOD = "lsmr"
_MARGIN, _LEAST_REDUCTION = 0.3, 1e-13  # a round aims this far past what is needed, and no further than this


class FitState:
    """`halt` says why the best answer is no better. It counts only if the verdict leaves it to."""

    def __init__(self, problem: Problem, b: Array, atol: float, effort: Effort) -> None:
        self._problem, self._b, self._effort, options = problem, b, effort, effort.options
        found, self.misfit = problem.measure(b, np.zeros(problem.A.shape[1], b.dtype))
        self.best = self._at_zero = Answer(found)
        self.size = found.norms
        self.is_orthogonal = found.at_floor(Norms(0.0, 0.0))  # b, to A's range
        size = self.size if self.size.plain else Norms(1.0, 1.0)
        self.tolerances = tolerances_for(size, options.rtol, atol, True, options.error_limit)
        self.attempts: list[Attempt] = []
        self.halt, self.winner = Halt(Status.STAGNATION, "no correction gained anything"), "none"
        self.history = effort.history = list[float]()

    @property
    def verdict(self) -> Status | None:
        return verdict(self.best, self.tolerances)

    def run(self, inverse: PseudoInverse, examined: bool) -> None:
        """`examined` says that an earlier column has done that."""
        while True:
            name, steps = inverse.small_side.name, len(self.history)
            try:
                if not examined:
                    inverse.examine()
                if inverse.doubt and self._strengthen(inverse, inverse.doubt):
                    raise Stronger(inverse.doubt.detail)
                self._correct(inverse)
                if is_final(self.best, self.tolerances):
                    return self._record(name, steps, self.verdict or Status.CONVERGED, "")
                self._record(name, steps, self.halt.status, self.halt.detail)
                if not self._strengthen(inverse, self.halt):
                    return None
            except Stronger as why:
                self._record(name, steps, Status.ABANDONED, str(why))
            examined = False

    def _correct(self, inverse: PseudoInverse) -> None:
        """From zero, since only a sum of this inverse's own corrections is the shortest solution."""
        problem, tolerances, size = self._problem, self.tolerances, self.size
        r = b = problem.padded(self._b)
        x, last = np.zeros(problem.stacked.shape[1], b.dtype), self._at_zero
        aim = tolerances.direct_aim if inverse.is_factorised else tolerances.correction_aim
        for _ in range(MOST_REFINEMENTS):
            reduction = 0.0 if inverse.is_factorised else _reduction(last, tolerances.target, aim)
            with np.errstate(all="ignore"):
                change = inverse.apply(r, reduction, last.found.norms.plain / size.plain)
                self._effort.budget.logbook.enter(Stage.CHECK)
                x = x + change
                r = b - problem.stacked @ x
                found, misfit = problem.measure(self._b, x[: problem.A.shape[1]])
            answer = Answer(found)
            if not inverse.doubt and found.largest:
                error = max(inverse.error(r, change), problem.hidden_error(x)) / found.largest
                answer = Answer(found, max(error, EPSILON))
            if is_better(answer, self.best, tolerances):
                self.best, self.misfit, self.winner = answer, misfit, inverse.small_side.name
            gains = found.norms.plain < CONTRACTION * last.found.norms.plain or answer.error < CONTRACTION * last.error
            cause = self._limit_reached() or inverse.doubt
            self.halt = cause or Halt(Status.STAGNATION, "corrections no longer gained, since A is too ill-conditioned")
            settled = is_final(answer, tolerances) and (answer.error <= aim or not inverse.is_factorised)
            if settled or not gains or (cause and (cause is not inverse.doubt or found.meets(tolerances.target))):
                return
            last = answer

    def _strengthen(self, inverse: PseudoInverse, cause: Halt) -> bool:
        """Whatever it costs, unless the caller has set a limit on the effort and that was the cause."""
        limited = cause.status == Status.ITERATION_LIMIT and self._effort.options.max_iterations is not None
        return not (limited or self._limit_reached()) and inverse.strengthen(cause.detail)

    def _limit_reached(self) -> Halt | None:
        return self._effort.limit_reached(len(self.history))

    def _record(self, name: str, earlier_steps: int, status: Status, detail: str) -> None:
        steps, optimality = len(self.history) - earlier_steps, self.best.found.norms.plain / self.size.plain
        self.attempts.append(Attempt(f"{name}+{METHOD}", status, steps, optimality, detail))
        LOGGER.info("%s.", self.attempts[-1])


def _reduction(last: Answer, target: Norms, error_aim: float) -> float:
    ratios = [wanted / has for wanted, has in zip(target, last.found.norms, strict=True) if has]
    if last.error < math.inf:
        ratios.append(error_aim / last.error)
    return max(_MARGIN * min(1.0, *ratios), _LEAST_REDUCTION)
