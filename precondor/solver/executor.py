"""Sets candidates up for one matrix, within its memory, on its threads, and by its plan."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from precondor.compiled.jit import Array
from precondor.compiled.operator import chain
from precondor.compiled.sparse import product_operator, work_of
from precondor.compiled.team import SOLO, Team
from precondor.cost.budget import Budget
from precondor.cost.logbook import LOGGER, Stage
from precondor.cost.machine import allowed_threads
from precondor.errors import Halt, InputError, Status
from precondor.factor.analysis import Analysis
from precondor.krylov.method import Method, Plan, Preconditioned
from precondor.matrix.canonical import Matrix, as_columns
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import Candidate
from precondor.solver.accuracy.probe import Sensitivity, Singular, probe_rounded
from precondor.solver.accuracy.signs import Signs, signs_of
from precondor.solver.experience import Life
from precondor.solver.options import Options
from precondor.solver.scheduler import SETUP_OVERRUN
from precondor.solver.settings import THREADS, Settings

if TYPE_CHECKING:
    from precondor.device.engine import Engine

_TEAM_FROM = 400_000  # work in a product; below it a second thread costs more than it gives
_OWN_VECTORS = 15
_REFINING_RESTART = 20


def useful_threads(matrix: Matrix, requested: int | None) -> int:
    return allowed_threads(requested) if work_of(matrix.rows) >= _TEAM_FROM else 1


@dataclass
class Prepared:
    """A candidate that has been set up. If `stale`, its preconditioner was built for an earlier matrix."""

    candidate: Candidate
    system: Preconditioned
    method: Method
    setup_work: float
    memory: float  # bytes that the preconditioner holds
    memory_left: float
    careful: bool = False
    stale: bool = False
    work_per_digit: float = 0.0  # when it was fresh
    life: Life | None = None
    sample: Array | None = None  # of the entries that it was built from, once they have been replaced
    sensitivity: Sensitivity | Singular | None = None
    measured: int = 0  # answers whose error was measured, and not foreseen

    @property
    def is_exact(self) -> bool:
        return self.system.exact and not self.stale


class Executor:
    def __init__(self, matrix: Matrix, options: Options) -> None:
        self.matrix, self.options = matrix, options
        if options.block_size and matrix.n % options.block_size:
            raise InputError(f"block_size={options.block_size} does not divide the {matrix.n:,} rows of A.")
        self._near_null = None
        if options.near_null is not None:
            self._near_null = as_columns(options.near_null, "near_null", matrix.n).reshape(matrix.n, -1)
        threads, tuned = allowed_threads(options.threads), options.tuned
        self.threads = min(threads, int(tuned.parameters.get(THREADS, threads))) if tuned else threads
        threads = useful_threads(matrix, self.threads)
        self.team = Team(threads) if threads > 1 else SOLO
        self.settings: Settings | None = None  # tuned parameters, while they are in force
        self.analyses: dict[str, Analysis] = {}  # of the pattern; they outlive an attempt, and the matrix too
        self.careful = False  # whether factorisations pivot for accuracy alone
        self.singular = False  # whether a probe has found a null vector
        self.doubted = False  # whether a probe was left unfinished, so that no glance can vouch for an x
        self._needs_double = False  # whether factors in single precision have failed
        self.memory = options.memory - _OWN_VECTORS * matrix.n * matrix.dtype.itemsize - matrix.copied_bytes

    @cached_property
    def signs(self) -> Signs:
        return signs_of(self.matrix)

    @cached_property
    def _engine(self) -> "Engine":
        from precondor.device.engine import Engine

        return Engine(self.matrix, self.options.device)

    @property
    def iterating_threads(self) -> int:
        return 1 if self.options.device else self.team.size

    def set_up(
        self, candidate: Candidate, budget: Budget, limit: float = math.inf, held: float = 0.0, solves: float = math.inf
    ) -> Prepared:
        """Raises Halt if that fails, needs more work than `limit`, or does not fit beside the bytes `held`.

        For a few `solves` that will be refined, a factorisation may be in single precision.
        """
        began = budget.work
        budget.logbook.enter(Stage.SETUP, candidate.name)
        if self.options.max_iterations is not None or self.careful or self.singular or self._needs_double:
            solves = math.inf
        prepared = self._built(candidate, budget, limit, held, solves)
        if prepared.system.rounded:
            LOGGER.info("The factors are in single precision, since refining them should cost less than double.")
            prepared.sensitivity = probe_rounded(
                self.matrix, prepared.system, prepared.method, prepared.setup_work, budget
            )
            if prepared.sensitivity is None:
                LOGGER.info("Factorising again in double precision, since refinement converged too slowly.")
                self._needs_double = True
                del prepared
                prepared = self._built(candidate, budget, math.inf, held, math.inf)
        prepared.setup_work = budget.work - began
        return prepared

    def _built(self, candidate: Candidate, budget: Budget, limit: float, held: float, solves: float) -> Prepared:
        began, room = budget.work, self.memory - held
        budget.memory, budget.rival, budget.work_limit = room, limit, began + SETUP_OVERRUN * limit
        if self.options.memory_limit is not None:
            own = candidate.preconditioner_name
            self.analyses = {name: analysis for name, analysis in self.analyses.items() if name == own}
        choices = self.settings.parameters if self.settings else {}
        setup = Setup(self.matrix, budget, self.team, self.options.block_size, self._near_null, choices, self.analyses)
        setup.careful, setup.threads, setup.rounded_for = self.careful, self.threads, solves
        try:
            budget.spend(0)
            budget.require(0, "the solver's own vectors")
            on_device = self.options.device and not candidate.preconditioner.exact
            system = self._engine.build(candidate, setup) if on_device else candidate.build(setup)
            method = self._method(candidate, system, budget)
        except MemoryError:
            raise Halt(Status.MEMORY_LIMIT, "the machine ran out of memory") from None
        finally:
            budget.rival = budget.work_limit = math.inf
        return Prepared(
            candidate, system, method, budget.work - began, room - budget.memory, budget.memory, self.careful
        )

    def adopt(self, earlier: Prepared) -> Prepared | None:
        """Puts an earlier matrix's preconditioner beside this matrix, if it is worth keeping."""
        system = earlier.system
        if earlier.setup_work < earlier.method.step_work or system.team.size != self.team.size:
            return None
        if earlier.candidate.method.symmetric and not self.matrix.traits.hermitian:
            return None
        return self.house(dataclasses.replace(earlier, stale=True, sensitivity=None, measured=0))

    def house(self, earlier: Prepared) -> Prepared | None:
        """Gives a preconditioner from elsewhere this matrix and a new method, if that fits in its `memory_left`."""
        n, system = self.matrix.n, earlier.system
        self.team = system.team
        A = product_operator(self.matrix.rows, self.team)
        system = dataclasses.replace(system, matrix=A, product=chain(A, system.inverse, n))
        try:
            method = self._method(earlier.candidate, system, Budget(memory=earlier.memory_left))
        except Halt:
            return None
        return dataclasses.replace(earlier, system=system, method=method)

    def plan_for(self, candidate: Candidate) -> Plan:
        plan = self.options.plan
        if self.settings is None:
            return plan
        choices = self.settings.parameters
        tuned: Any = {p.name: choices[p.name] for p in candidate.method.parameters if p.name in choices}
        return dataclasses.replace(plan, longest_restart=0, **tuned) if tuned else plan

    def _method(self, candidate: Candidate, system: Preconditioned, budget: Budget) -> Method:
        plan = self.plan_for(candidate)
        if system.on_device:
            return self._engine.method(candidate.method_name, system.on_device, plan)
        if system.exact and not self.options.restart:
            restart = min(plan.restart, _REFINING_RESTART)
            plan = dataclasses.replace(plan, restart=restart, longest_restart=0, may_shorten=True)
        return candidate.method.make(system, plan, budget)
