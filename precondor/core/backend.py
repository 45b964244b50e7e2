"""What the solve loop asks of a backend, and what it keeps there about one matrix.

On several ranks every method is collective, every array holds one rank's rows, and every number is the whole's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np

from precondor.advisor.recommendation import Recommendation
from precondor.compiled.jit import Array
from precondor.core.blocks import Ranks
from precondor.core.experience import Life
from precondor.core.null_space import Inconsistency, NullSpace
from precondor.core.options import Options
from precondor.core.scheduler import CostEstimate
from precondor.core.structure import Structure
from precondor.core.thresholds import SCALED_SLACK
from precondor.cost.budget import Budget
from precondor.krylov.equations import Iterate, MatrixEquations
from precondor.krylov.iteration import Rules, Run
from precondor.lazy import cached_property
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.candidates import Candidate, candidate

if TYPE_CHECKING:
    from precondor.core.state import SolveState


class Iteration(Protocol):
    """After a run that was abandoned, the next goes on from there."""

    steps: int

    def run(self, rules: Rules) -> Run: ...


@dataclass(kw_only=True)
class Prepared(ABC):
    """A candidate that has been set up. If `stale`, its preconditioner was built for an earlier matrix."""

    candidate: Candidate
    complete: bool  # a factorisation with nothing dropped
    setup_work: float = 0.0
    rounded: bool = False  # its factors are in single precision, and may be of no use
    jittered: bool = False  # they are those of a matrix a little way off, so every x is refined
    stale: bool = False
    probed: bool = False
    speed: float = 1.0  # of its steps, over those on one thread
    work_per_digit: float = 0.0  # when it was fresh
    life: Life | None = None  # from its first success on
    sample: Array | None = None  # of the entries that it was built from, once they have been replaced

    note = ""  # for the record of an attempt
    is_indefinite = False  # it is Cholesky's factorisation, and shows that A is not positive definite
    is_frugal = False  # its substitutions are so slow that none is spent on spare digits, or on a sharper estimate

    @property
    def is_exact(self) -> bool:
        return self.complete and not self.stale

    @property
    @abstractmethod
    def step_work(self) -> float: ...

    @property
    @abstractmethod
    def held_bytes(self) -> float: ...

    @abstractmethod
    def substitute(self, r: Array, budget: Budget, adjoint: bool = False) -> Array:
        """A⁻¹r or A⁻ᴴr, by a complete factorisation."""

    def foresee(self, r: Callable[[], Array]) -> None:  # noqa: B027
        """Hears of a substitution to come, which may ride along with the next as a second column."""

    def substitute_block(self, residuals: list[Array], budget: Budget) -> list[Array]:
        return [self.substitute(r, budget) for r in residuals]

    @abstractmethod
    def iteration(self, equations: MatrixEquations, start: Iterate, weights: Array | None = None) -> Iteration:
        """Towards the equations' target; with `weights`, in the norm of the scaled residual."""


class Amplification(NamedTuple):
    """max|A⁻¹r| for each unit of the scaled r: of its 2-norm, and of its largest entry. `safety` is 1 for a proof."""

    of_norm: float
    of_peak: float
    safety: float = 1.0


class NullSpaces(NamedTuple):
    right: NullSpace
    left: NullSpace
    are_alike: bool  # so each is taken to be complete, until a probe fails beside them


class Backend(ABC):
    """For one matrix. `matrix` holds this rank's rows, in units near 1; `first` is the number of the first."""

    ranks, first, threads, device = Ranks(), 0, 1, ""
    has_entries = True  # else `matrix` only resembles A, and proves nothing
    memory = math.inf  # bytes for set-ups
    most_waiting = 2  # attempts that are kept to be resumed
    ruled_out: Collection[str] = ()  # candidates against which an attempt has found evidence
    careful = needs_double = False  # whether factorisations are to pivot for accuracy alone, or not to round

    def __init__(self, matrix: Matrix, n: int, options: Options) -> None:
        self.matrix, self.n, self.options = matrix, n, options
        self.settings = options.tuned if options.tuned and options.tuned.candidate != "auto" else None  # in force
        self.given_null: tuple[Array, ...] = ()  # the caller's vectors, which x is made orthogonal to
        self.given_left_null: tuple[Array, ...] = ()
        self.amplification: Amplification | None = None
        self.probe_solution: Array | None = None  # also an earlier matrix's, as a start
        self.found_singular = False  # by a search for null vectors
        self.rows_out_of_reach = False  # whether reaching every row has proved too expensive

    @abstractmethod
    def equations(self, b: Array) -> MatrixEquations: ...

    @abstractmethod
    def survey(self) -> Structure: ...

    @abstractmethod
    def advise(self, solves: int) -> Recommendation: ...

    @abstractmethod
    def cost_estimates(self, advice: Recommendation, solves: int) -> list[CostEstimate]: ...

    @abstractmethod
    def set_up(
        self, name: str, budget: Budget, limit: float = math.inf, held: float = 0.0, solves: float = math.inf
    ) -> Prepared:
        """Raises Halt if that fails, needs more work than `limit`, or does not fit beside the bytes `held`.

        For a few `solves`, a factorisation may be in single precision.
        """

    @abstractmethod
    def inconsistency(self, b: Array, budget: Budget) -> Inconsistency | None:
        """Searches for a part of b outside the range of a matrix that seems singular."""

    def candidate(self, name: str) -> Candidate:
        return candidate(name)

    def pivot_carefully(self, careful: bool) -> bool:
        """False if this backend's factorisations cannot be told to."""
        return False

    def renewal_work(self, prepared: Prepared) -> float:
        """Of a set-up for new values on the same pattern."""
        return prepared.setup_work

    def block_width(self, prepared: Prepared | None, first: Candidate) -> int:
        """How many right-hand sides are worth taking together."""
        return 1

    def iterate_together(self, prepared: Prepared, states: "list[SolveState]") -> None:  # noqa: B027
        """Gives a method that has a block form one time slice."""

    def adopt(self, earlier: Prepared) -> Prepared | None:
        """Puts an earlier matrix's preconditioner beside this matrix, if it is worth keeping."""
        return None

    def inherit(self, earlier: Self) -> None:
        """Takes over what still serves from a matrix of the same kind."""
        self.probe_solution = earlier.probe_solution

    @cached_property
    def has_uneven_rows(self) -> bool:
        scale = self.matrix.row_scale
        most, least = self.ranks.max((scale.max(initial=0.0), -scale.min(initial=math.inf)))
        return bool(most > -least * SCALED_SLACK)

    @cached_property
    def structure(self) -> Structure:
        return self.survey()

    @cached_property
    def null_spaces(self) -> NullSpaces:
        blocks, by_rows, by_columns = self.structure.blocks, self.structure.by_rows, self.structure.by_columns
        right, left = (NullSpace(blocks, self.first, self.n, floating) for floating in (by_rows, by_columns))
        if self.given_null:
            right = NullSpace(blocks, self.first, self.n, None, self.given_null)
            left = NullSpace(blocks, self.first, self.n, None, self.given_left_null) or left
            return NullSpaces(
                right, left, len(left.vectors) + bool(left.floating and blocks.is_whole) == len(right.vectors)
            )
        if not (by_rows and by_columns):
            return NullSpaces(right, left, not (by_rows or by_columns))
        same = np.array_equal(by_rows.blocks, by_columns.blocks) and np.array_equal(by_rows.empty, by_columns.empty)
        return NullSpaces(right, left, not self.ranks.any(not same))
