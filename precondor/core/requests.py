"""Reverse communication. Refinement and the check are generators, which yield each solve that they need.

So they are written once, and the attempt that drives them can pause them, or serve many columns in one block.
A bare array asks for a substitution with a factorisation, and is answered by A⁻¹ times it. A `Krylov` gets a `Run`.
"""

import math
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from precondor.compiled.jit import Array
from precondor.core.backend import Backend, Iteration, Prepared
from precondor.krylov.equations import Norms

_SCALED_LAG = 2  # by which the scaled residual may trail the plain one, without another round
Result = TypeVar("Result")


class Krylov(NamedTuple):
    """`lift` turns the iterate into x; without it, this is a probe, whose steps do not bear on x.

    `expected` is the number of steps that it should take. A probe that `may_stall` is ended if it makes no headway.
    """

    iteration: Iteration
    lift: Callable[[Array], Array] | None = None
    expected: float = 0.0
    most_steps: float = math.inf
    may_stall: bool = False


Requests: TypeAlias = Generator[Array | Krylov, Any, Result]


def correction_by(backend: Backend, prepared: Prepared, r: Array, gain: float, relative: float = 0.0) -> Iteration:
    """Solves A·d = r from zero, until the residual has fallen by `gain`.

    For a correction of x, `relative` is x's relative residual, from which the history goes on. Both norms must fall
    then. A probe needs only the scaled one to.
    """
    equations = backend.equations(r)
    start, size = equations.at_zero(), equations.size
    if not relative and backend.has_uneven_rows:
        equations.target = Norms(math.inf, gain * size.scaled)
        return prepared.iteration(equations, start, equations.row_scale)
    equations.target = Norms(gain * size.plain, _SCALED_LAG * gain * size.scaled)
    equations.size = Norms(size.plain / (relative or 1.0), size.scaled)
    return prepared.iteration(equations, start)
