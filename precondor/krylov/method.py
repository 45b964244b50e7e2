"""What the iteration loop asks of a Krylov method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.compiled.team import SOLO, Team

DEFAULT_RESTART, DEFAULT_BASIS = 30, 8
# How a kernel's steps ended. Each method numbers its own breakdowns from FIRST_BREAKDOWN.
GOING, ROUND_OVER, FIRST_BREAKDOWN = range(3)


@dataclass(frozen=True)
class Preconditioned:
    """The operators of one system. `inverse` applies M⁻¹, and `product` A·M⁻¹. `exact` says that M is A itself.

    `adjoint()` makes the operator that applies M⁻ᴴ, from the same set-up. `solve_block(B, adjoint)`, where there
    is one, gives M⁻¹B or M⁻ᴴB for the columns of B, faster than one by one. `rounded` says that an exact M is
    held in single precision, so that it may be of no use; `factors` are its own. `threaded` says that a
    single application is worth putting the team to work. `on_device` is M⁻¹ for a device's tensors, if it is there.
    """

    n: int
    matrix: Operator
    inverse: Operator
    product: Operator
    team: Team = SOLO
    exact: bool = False
    adjoint: Callable[[], Operator] | None = None
    solve_block: Callable[[Array, bool], Array] | None = None
    rounded: bool = False
    threaded: bool = False
    factors: Any = None
    on_device: Any = None


@dataclass(frozen=True)
class Plan:
    """How a method is tuned. GMRES grows from `restart` to `longest_restart` if that is more, as memory allows."""

    restart: int = DEFAULT_RESTART
    longest_restart: int = 0
    may_shorten: bool = False  # to fit in memory
    passes: int = 1  # of Gram-Schmidt
    compress: bool = True  # a long basis may be stored in single precision
    basis: int = DEFAULT_BASIS  # CBCG's steps to a stride
    columns: int = 1  # right-hand sides, for a method with a block form


class Method(Protocol):
    """Works in rounds. Each starts from a true residual, and yields a correction to x."""

    team: Team
    step_work: float
    patience: int  # steps without progress that count as stagnation
    monotone: bool  # whether its residual never rises, so that its recent rate foretells the rest
    breakdowns: tuple[str, ...]

    @property
    def memory(self) -> float:
        """Bytes that it holds."""

    def start(self, residual: Array, target: float) -> None:
        """Begins a round that ends when the residual's norm is thought to be below `target`."""

    def advance(self, estimates: Array) -> tuple[int, int]:
        """Takes up to len(estimates) steps, noting each one's residual norm. Returns how many, and how they ended."""

    def finish(self, x: Array, improved: Array) -> None:
        """Writes x plus the round's correction to `improved`. The round may go on afterwards."""

    def weigh(self, weights: Array | None) -> None:
        """From the next round on, measures a residual r by ‖weights · r‖."""

    def stretches(self) -> tuple[float, float]:
        """The least and the most by which A·M⁻¹ has lately been seen to stretch a vector; ones if unknown."""

    def suspicion(self) -> str:
        """A broken assumption that the round came across, which would explain a stall."""

    def strengthen(self, reduction: float, promised: float) -> bool:
        """Hears by what factor the round cut the residual, and what it had estimated. True if the next will differ."""
