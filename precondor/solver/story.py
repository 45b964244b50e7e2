"""One right-hand side's progress through the candidates."""

from collections.abc import Callable
from dataclasses import dataclass, field

from precondor.compiled.jit import Array
from precondor.cost.budget import Budget
from precondor.errors import Status
from precondor.krylov.equations import Iterate, MatrixEquations
from precondor.krylov.iteration import Run
from precondor.preconditioners.candidates import Candidate
from precondor.solver.singular import Obstacle
from precondor.solver.solution import Attempt


@dataclass
class Story:
    equations: MatrixEquations
    best: Iterate
    budget: Budget
    winner: Candidate
    status: Status = Status.CONVERGED
    detail: str = ""
    attempts: list[Attempt] = field(default_factory=list)
    history: list[float] = field(default_factory=list)
    obstacle: Obstacle | None = None
    on_iterate: Callable[[Array], object] | None = None

    def record(self, tried: Candidate, run: Run) -> None:
        if run.status == Status.CONVERGED or run.best.beats(self.best, self.equations.target):
            self.best, self.winner = run.best, tried
        self.history += run.history
        residual = run.best.norms.plain / self.equations.size.plain
        self.attempts.append(Attempt(tried.name, run.status, len(run.history), residual, run.detail))
