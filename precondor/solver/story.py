"""One right-hand side's progress through the candidates."""

from collections.abc import Callable
from dataclasses import dataclass, field

from precondor.compiled.jit import Array
from precondor.cost.budget import Budget
from precondor.cost.logbook import LOGGER
from precondor.errors import Status
from precondor.preconditioners.candidates import Candidate
from precondor.solver.course import Outcome, Task
from precondor.solver.singular import Obstacle
from precondor.solver.solution import HOST, Attempt
from precondor.solver.verdict import Answer, is_better


@dataclass
class Story:
    """`status` and `detail` say why the best answer is no better. They count only if the verdict leaves them to."""

    task: Task
    best: Answer
    budget: Budget
    winner: Candidate
    max_steps: int | None = None
    status: Status = Status.ABANDONED
    detail: str = ""
    attempts: list[Attempt] = field(default_factory=list)
    history: list[float] = field(default_factory=list)
    obstacle: Obstacle | None = None
    on_iterate: Callable[[Array], object] | None = None
    device: str | None = None  # of all but the factorisations

    @property
    def is_cut_short(self) -> bool:
        return self._is_ended_by(self.status) or (bool(self.attempts) and len(self.history) == self.max_steps)

    @property
    def is_over(self) -> bool:
        return self.is_cut_short or self.task.is_final(self.best)

    def _is_ended_by(self, status: Status) -> bool:
        """A set-up that would not fit in the time leaves it to other candidates."""
        return status == Status.STOPPED or (status == Status.TIME_LIMIT and self.budget.is_overdue)

    def record(self, tried: Candidate, outcome: Outcome) -> None:
        equations, demands = self.task.equations, self.task.demands
        better = is_better(outcome.answer, self.best, demands, equations.size)
        if better:
            self.best, self.winner = outcome.answer, tried
        self.history += outcome.history
        residual = outcome.answer.found.norms.plain / equations.size.plain
        where = HOST if tried.preconditioner.exact else self.device or HOST
        self.attempts.append(Attempt(tried.name, outcome.status, len(outcome.history), residual, outcome.detail, where))
        LOGGER.info("%s.", self.attempts[-1])
        if better or self.status == Status.ABANDONED or self._is_ended_by(outcome.status) or self.is_cut_short:
            self.status, self.detail = outcome.status, outcome.detail
