"""One right-hand side's progress through the candidates, in units near 1."""

import math
from collections.abc import Callable

import numpy as np

from precondor.compiled.jit import Array
from precondor.core.attempt import Outcome, RunningAttempt
from precondor.core.backend import Backend, Prepared
from precondor.core.null_space import Inconsistency
from precondor.core.settings import Settings
from precondor.core.solution import HOST, Attempt
from precondor.core.thresholds import SAFE_SIZE, WORST_GUESS
from precondor.core.verdict import Answer, is_better, is_final, verdict
from precondor.cost.budget import DEFAULT_STEPS, Budget
from precondor.cost.logbook import LOGGER
from precondor.errors import Status
from precondor.krylov.equations import Iterate
from precondor.krylov.iteration import Rules, Watch
from precondor.matrix.canonical import times_power_of_two
from precondor.preconditioners.candidates import Candidate

_TUNED_PATIENCE, _TUNED_GRACE = 10, 50  # settings have failed after this multiple of their usual steps, and these more
_SAFE_EXPONENT = 400


class SolveState:
    """`status` and `detail` say why the best answer is no better. They count only if the verdict leaves them to."""

    status, detail = Status.ABANDONED, ""
    inconsistency: Inconsistency | None = None
    winner: Candidate | None = None
    has_unreached_rows = False

    def __init__(
        self,
        backend: Backend,
        b: Array,
        x0: Array | None,
        budget: Budget,
        on_iterate: Callable[[Array], object] | None = None,
    ) -> None:
        self.backend, self.budget, self._on_iterate = backend, budget, on_iterate
        self.attempts, self.history = list[Attempt](), list[float]()
        equations, atol, exponent = backend.equations(b if b.flags.carray else b.copy()), backend.options.atol, 0
        if not 1 / SAFE_SIZE < equations.size.plain < SAFE_SIZE:
            exponent = math.frexp(backend.ranks.max(np.abs(equations.b.view(np.float64)).max(initial=0.0)))[1]
            equations = backend.equations(times_power_of_two(equations.b, -exponent))
            atol = float(times_power_of_two(np.array([atol]), -exponent)[0])
        self.equations, self._shift, self.is_zero = (
            equations,
            exponent - backend.matrix.exponent,
            not equations.size.plain,
        )
        if self.is_zero:
            return
        self.tolerances = backend.options.tolerances(equations.size, atol)
        equations.target = self.tolerances.stopping_target
        guess = None if x0 is None else equations.measure(times_power_of_two(x0, -self._shift))
        if guess is None or not guess.norms.plain < WORST_GUESS * equations.size.plain:
            guess = equations.at_zero()
        self.best, self.first_residual = Answer(guess), guess.norms.plain

    @property
    def verdict(self) -> Status | None:
        return verdict(self.best, self.tolerances)

    @property
    def is_final(self) -> bool:
        return is_final(self.best, self.tolerances)

    @property
    def is_cut_short(self) -> bool:
        used_up = bool(self.attempts) and len(self.history) == self.backend.options.max_iterations
        return used_up or self._is_ended_by(self.status)

    @property
    def is_over(self) -> bool:
        return self.is_final or self.is_cut_short

    def _is_ended_by(self, status: Status) -> bool:
        """A set-up that would not fit in the time leaves it to other candidates."""
        return status == Status.STOPPED or (status == Status.TIME_LIMIT and self.budget.is_overdue)

    def attempt_with(self, prepared: Prepared, start: Iterate) -> RunningAttempt:
        return RunningAttempt(self.backend, prepared, self.equations, self.tolerances, Answer(start))

    def rules(self, watch: Watch | None = None, taken: int = 0) -> Rules:
        """For a candidate that has `taken` steps in earlier time slices."""
        options, done, hear = self.backend.options, len(self.history), self._on_iterate
        steps = DEFAULT_STEPS - taken if options.max_iterations is None else options.max_iterations - done
        steps = min(steps, _steps_allowed(self.backend.settings) or steps)
        if not (options.callback or hear):
            return Rules(steps, self.budget, watch)

        def on_step(residual: float) -> bool:
            nonlocal done
            done += 1
            answer = options.callback and options.callback(done, residual)
            return isinstance(answer, bool | np.bool_) and bool(answer)

        on_iterate = hear and (lambda x: hear(times_power_of_two(x, self._shift)))
        return Rules(steps, self.budget, watch, on_step if options.callback else None, on_iterate)

    def record(self, tried: Candidate, outcome: Outcome, note: str = "", preferred: bool = False) -> None:
        better = preferred or is_better(outcome.answer, self.best, self.tolerances)
        if better:
            self.best, self.winner = outcome.answer, tried
        self.history += outcome.history
        residual = outcome.answer.found.norms.plain / self.tolerances.size.plain
        where = HOST if tried.preconditioner.exact else self.backend.device or HOST
        detail = f"{note}; {outcome.detail}" if note and outcome.detail else note or outcome.detail
        self.attempts.append(Attempt(tried.name, outcome.status, len(outcome.history), residual, detail, where))
        LOGGER.info("%s.", self.attempts[-1])
        if better or self.status == Status.ABANDONED or self._is_ended_by(outcome.status) or self.is_cut_short:
            self.status, self.detail = outcome.status, detail

    def x_in_callers_units(self) -> Array:
        """It may overflow or underflow there, and it is that x which counts."""
        found = self.best.found
        x = times_power_of_two(found.x, self._shift) if self._shift else found.x
        if self._shift and max(abs(self._shift), abs(math.frexp(found.largest)[1])) > _SAFE_EXPONENT:
            solved, x = self.verdict, np.zeros_like(x) if self.backend.ranks.any(not np.isfinite(x).all()) else x
            self.best = self.best._replace(found=self.equations.measure(times_power_of_two(x, -self._shift)))
            if solved and not self.verdict:
                self.status, self.detail = Status.BREAKDOWN, "x lies outside the range of double precision"
        return x


def _steps_allowed(tuned: Settings | None) -> int | None:
    """Before tuned settings count as failed. None where they do not say what is usual."""
    return None if tuned is None or tuned.iterations is None else _TUNED_PATIENCE * tuned.iterations + _TUNED_GRACE
