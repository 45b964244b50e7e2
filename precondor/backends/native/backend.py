"""Sets candidates up on our own kernels: for one matrix, within its memory, on its threads, and by its plan."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from precondor.advisor.recommendation import Recommendation
from precondor.backends.native import block_krylov, memory
from precondor.backends.native.singular import by_least_squares, given_null_spaces
from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator, chain
from precondor.compiled.sparse import product_operator, work_of
from precondor.compiled.team import SOLO, Team
from precondor.core.backend import Backend, Prepared
from precondor.core.blocks import Blocks
from precondor.core.cost_estimates import cost_estimates, favouring_small
from precondor.core.null_space import Inconsistency
from precondor.core.options import Options
from precondor.core.scheduler import SETUP_OVERRUN, CostEstimate
from precondor.core.settings import THREADS
from precondor.core.state import SolveState
from precondor.core.structure import Structure, structure_of, survey
from precondor.cost.budget import Budget
from precondor.cost.logbook import LOGGER, Stage
from precondor.cost.machine import allowed_threads
from precondor.cost.scaling import team_speed
from precondor.errors import Halt, InputError, Status
from precondor.factor.analysis import Analysis
from precondor.krylov.equations import Iterate, MatrixEquations
from precondor.krylov.iteration import Iteration
from precondor.krylov.method import Method, Plan, Preconditioned
from precondor.lazy import cached_property
from precondor.matrix.canonical import Matrix, as_columns, as_matrix
from precondor.multigrid.gradient import checked_gradient
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import Candidate
from precondor.preconditioners.cholesky import is_indefinite

_TEAM_FROM = 400_000  # work in a product; below it a second thread costs more than it gives
_REFINING_RESTART = 20
_NARROWEST, _WIDEST = 4, 256  # columns in a block
_BLOCK_BYTES = 2**26  # of one array: a block that is wider than this allows gains little, and delays Ctrl-C
_BLOCK_ARRAYS = 8  # that a block may need together, the substitution's own included


def useful_threads(matrix: Matrix, requested: int | None) -> int:
    return allowed_threads(requested) if work_of(matrix.rows) >= _TEAM_FROM else 1


def widest_block(matrix: Matrix, room: float = math.inf) -> int:
    """How many columns to substitute at a time, with `room` bytes to spare."""
    column = matrix.n * matrix.dtype.itemsize
    return int(min(max(_BLOCK_BYTES / column, 2 * _NARROWEST), _WIDEST, room / (_BLOCK_ARRAYS * column)))


@dataclass(kw_only=True)
class NativePrepared(Prepared):
    system: Preconditioned
    method: Method
    memory: float  # bytes that the preconditioner holds
    memory_left: float
    is_hermitian: bool
    is_indefinite: bool

    @property
    def step_work(self) -> float:
        return self.method.step_work

    @property
    def held_bytes(self) -> float:
        return self.memory + self.method.memory

    @cached_property
    def adjoint_inverse(self) -> Operator:
        assert self.system.adjoint
        return self.system.adjoint()

    def substitute(self, r: Array, budget: Budget, adjoint: bool = False) -> Array:
        budget.work += self.system.product.work
        inverse = self.adjoint_inverse if adjoint and not self.is_hermitian else self.system.inverse
        if self.system.threaded:
            with self.system.team.at_work():
                x = inverse(r)
        else:
            x = inverse(r)
        raise_pending()
        return x

    def substitute_block(self, residuals: list[Array], budget: Budget) -> list[Array]:
        if not self.system.solve_block or len(residuals) < _NARROWEST:
            return super().substitute_block(residuals, budget)
        budget.work += len(residuals) * self.system.product.work
        return list(np.ascontiguousarray(self.system.solve_block(np.array(residuals).T, False).T))

    def iteration(self, equations: MatrixEquations, start: Iterate, weights: Array | None = None) -> Iteration:
        return Iteration(equations, self.method, start, weights)


class Native(Backend):
    """`original` is the caller's matrix. The automatic solver's has its isolated unknowns fixed to zero."""

    def __init__(self, matrix: Matrix, options: Options) -> None:
        super().__init__(_with_isolated_fixed(matrix) if options.automatic else matrix, matrix.n, options)
        self.original, self._near_null = matrix, None
        if options.block_size and matrix.n % options.block_size:
            raise InputError(f"block_size={options.block_size} does not divide the {matrix.n:,} rows of A.")
        if options.near_null is not None:
            self._near_null = as_columns(options.near_null, "near_null", matrix.n).reshape(matrix.n, -1)
        self._gradient = None if options.gradient is None else checked_gradient(options.gradient, matrix.n)
        if options.null_space is not None:
            self.given_null, self.given_left_null = self._null_spaces_of(options.null_space)
        self.analyses: dict[str, Analysis] = {}  # of the pattern; they outlive an attempt, and the matrix too

    @cached_property
    def threads(self) -> int:  # type: ignore[override]
        threads, tuned = allowed_threads(self.options.threads), self.options.tuned
        return min(threads, int(tuned.parameters.get(THREADS, threads))) if tuned else threads

    @cached_property
    def team(self) -> Team:
        return Team(threads) if (threads := useful_threads(self.matrix, self.threads)) > 1 else SOLO

    @cached_property
    def memory(self) -> float:  # type: ignore[override]
        return self.options.memory - memory.own_bytes(self.matrix, self.options.automatic)

    def equations(self, b: Array) -> MatrixEquations:
        return MatrixEquations(self.matrix, b)

    def product(self) -> Operator:
        return product_operator(self.matrix.rows, self.team)

    def survey(self) -> Structure:
        found = survey(self.original, self.n)
        blocks = Blocks(found.labels, found.block_count, found.block_count, self.ranks)
        return structure_of(found, blocks, self.original)

    def advise(self, solves: int) -> Recommendation:
        options = self.options
        return options.advisor.advise(
            self.matrix, options.names, solves, options.block_size, True, self._gradient is not None
        )

    def cost_estimates(self, advice: Recommendation, solves: int) -> list[CostEstimate]:
        traits, threads = self.matrix.traits, 1 if self.device else self.team.size
        may_test = self.options.policy in ("time", "accuracy") and not self.device
        estimates = cost_estimates(advice, traits, self.options.rtol, threads, solves, may_test)
        return favouring_small(estimates, traits, solves) if self.options.policy == "memory" else estimates

    def set_up(
        self, name: str, budget: Budget, limit: float = math.inf, held: float = 0.0, solves: float = math.inf
    ) -> NativePrepared:
        chosen, began, room, options = self.candidate(name), budget.work, self.memory - held, self.options
        budget.logbook.enter(Stage.SETUP, chosen.name)
        budget.memory, budget.rival, budget.work_limit = room, limit, began + SETUP_OVERRUN * limit
        if options.memory_limit is not None:
            own = chosen.preconditioner_name
            self.analyses = {name: analysis for name, analysis in self.analyses.items() if name == own}
        choices = self.settings.parameters if self.settings else {}
        setup = Setup(self.matrix, budget, self.team, options.block_size, self._near_null, choices, self.analyses)
        setup.careful, setup.threads, setup.gradient = self.careful, self.threads, self._gradient
        if solves < math.inf and not (self.careful or self.needs_double or options.max_iterations is not None):
            setup.rounded_for = math.inf if any(self.null_spaces[:2]) else solves
        try:
            budget.spend(0)
            if room < 0:
                raise Halt(Status.MEMORY_LIMIT, "the solver's own vectors do not fit", lacks=-room)
            system = self._build(chosen, setup)
            method = self._method(chosen, system, budget)
        except MemoryError:
            raise Halt(Status.MEMORY_LIMIT, "the machine ran out of memory") from None
        except Halt as halt:
            if halt.lacks:
                needed = memory.limit_for(chosen, self.matrix, options.automatic, options.memory + halt.lacks)
                halt.detail += f", so {chosen.name} needs a memory_limit of {needed:.1e} bytes or more"
            raise
        finally:
            budget.rival = budget.work_limit = math.inf
        if system.rounded:
            LOGGER.info("The factors are in single precision, since refining them should cost less than double.")
        return NativePrepared(
            candidate=chosen,
            complete=system.exact,
            setup_work=budget.work - began,
            rounded=system.rounded,
            speed=1.0 if system.exact or self.device else team_speed(self.team.size),
            system=system,
            method=method,
            memory=room - budget.memory,
            memory_left=budget.memory,
            is_hermitian=self.matrix.traits.hermitian,
            is_indefinite=chosen.preconditioner_name == "cholesky" and is_indefinite(self.matrix, system.factors),
        )

    def inconsistency(self, b: Array, budget: Budget) -> Inconsistency | None:
        return by_least_squares(self.matrix, b, self.null_spaces.right.noise, budget)

    def pivot_carefully(self, careful: bool) -> bool:
        self.careful = careful
        return True

    def renewal_work(self, prepared: Prepared) -> float:
        analysis = self.analyses.get(prepared.candidate.preconditioner_name)
        return min(prepared.setup_work, analysis.renewal if analysis else math.inf)

    def block_width(self, prepared: Prepared | None, first: Candidate) -> int:
        if isinstance(prepared, NativePrepared) and prepared.system.solve_block and not self.options.callback:
            return max(widest_block(self.matrix, self.memory - prepared.held_bytes), 1)
        return block_krylov.WIDEST if first.method.block_form else 1

    def iterate_together(self, prepared: Prepared, states: list[SolveState]) -> None:
        assert isinstance(prepared, NativePrepared)
        plan = self._plan_for(prepared.candidate)
        block_krylov.iterate(prepared.candidate, prepared.system, plan, prepared.memory_left / 2, states)

    def inherit(self, earlier: Self) -> None:
        super().inherit(earlier)
        self.analyses = earlier.analyses

    def adopt(self, earlier: Prepared) -> Prepared | None:
        assert isinstance(earlier, NativePrepared)
        if earlier.setup_work < earlier.step_work or earlier.system.team.size != self.team.size:
            return None
        if earlier.candidate.method.symmetric and not self.matrix.traits.hermitian:
            return None
        return self.house(dataclasses.replace(earlier, stale=True))

    def house(self, earlier: NativePrepared) -> NativePrepared | None:
        """Gives a preconditioner from elsewhere this matrix and a new method, if that fits in its `memory_left`."""
        system = earlier.system
        self.team = system.team
        A = self.product()
        system = dataclasses.replace(system, matrix=A, product=chain(A, system.inverse, self.n))
        try:
            method = self._method(earlier.candidate, system, Budget(memory=earlier.memory_left))
        except Halt:
            return None
        return dataclasses.replace(earlier, system=system, method=method, probed=False)

    def _null_spaces_of(self, vectors: Any) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        return given_null_spaces(self.original, vectors)

    def _plan_for(self, chosen: Candidate) -> Plan:
        choices = self.settings.parameters if self.settings else {}
        tuned: Any = {each.name: choices[each.name] for each in chosen.method.parameters if each.name in choices}
        return dataclasses.replace(self.options.plan, longest_restart=0, **tuned) if tuned else self.options.plan

    def _build(self, chosen: Candidate, setup: Setup) -> Preconditioned:
        return chosen.build(setup)

    def _method(self, chosen: Candidate, system: Preconditioned, budget: Budget) -> Method:
        plan = self._plan_for(chosen)
        if system.exact and not self.options.restart:
            restart = min(plan.restart, _REFINING_RESTART)
            plan = dataclasses.replace(plan, restart=restart, longest_restart=0, may_shorten=True)
        return chosen.method.make(system, plan, budget)


def _with_isolated_fixed(matrix: Matrix) -> Matrix:
    """An unknown whose row and column are empty would rule out most preconditioners. It gets the equation xᵢ = 0."""
    if np.count_nonzero(matrix.row_max) == matrix.n:
        return matrix
    isolated = matrix.row_max == 0
    isolated[matrix.rows.columns[matrix.rows.values != 0]] = False
    if not isolated.any():
        return matrix
    fixed = as_matrix(matrix.csr + sp.diags_array(isolated / matrix.row_scale))
    fixed.exponent, fixed.given = matrix.exponent, matrix.given
    fixed.copied_bytes += matrix.copied_bytes + fixed.rows.values.nbytes + fixed.rows.columns.nbytes
    return fixed
