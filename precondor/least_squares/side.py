"""A matrix with its columns scaled, and ever stronger preconditioners for them. It is A, or else Aᴴ."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.advisor.recommend import SMALL_ENTRIES
from precondor.compiled.jit import Array
from precondor.compiled.sparse import bytes_of, product_operator, rows_of
from precondor.compiled.vectors import EPSILON, VECTOR_WORK, norm
from precondor.core.condition import draws
from precondor.core.options import Options
from precondor.cost.budget import DEFAULT_STEPS, Budget
from precondor.cost.logbook import LOGGER, Stage
from precondor.errors import Halt, Status
from precondor.lazy import cached_property
from precondor.least_squares.augmented import QUICK, STABLE, Augmented, Factors
from precondor.least_squares.lsmr import Lsmr, Operators

_TINIEST = 1e-150
_EVEN = 4.0  # columns within this factor of each other are scaled alike, which keeps LSMR's x the shortest
_ROUNDING, _NOISE = 0.2 * EPSILON, 10 * EPSILON  # of a product: as a rule, and at most
_VANISHED, _NULL = 1e-3, 30 * EPSILON  # ‖e‖ at which a probe ends, and ‖Be‖ over ‖|B||e|‖ at which e is a null vector
_PROBE_REDUCTION, _PROBE_GAIN = 1e-11, 0.5
_LOOK_EVERY, _MOST_FACTORISED_STEPS = 10, 60
_FEW_STEPS = 50  # which no analysis could beat
_WORTH_ASKING = 3.0  # the work ahead over that of an analysis, which may be in vain
_VECTORS, _VECTOR_PASSES, _CALL_WORK = 6, 8, 30_000
_KNOWN_FROM = 3e-3  # a bound on the singular values that is good enough to go by
_PROBE_STEPS = 3  # times the steps allowed for x


class Stronger(Exception):
    """The preconditioner has changed, so all begins again."""


@dataclass
class Effort:
    """What both sides of one problem spend. `history` is that of the present right-hand side."""

    options: Options
    budget: Budget
    memory: float
    solves: int
    history: list[float] = field(default_factory=list)

    def reserve(self, size: float, purpose: str) -> None:
        self.budget.memory = self.memory
        self.budget.reserve(size, purpose)
        self.memory -= size

    def limit_reached(self, steps: int) -> Halt | None:
        most = DEFAULT_STEPS if self.options.max_iterations is None else self.options.max_iterations
        if self.budget.is_overdue:
            return Halt(Status.TIME_LIMIT, "the time limit passed")
        return Halt(Status.ITERATION_LIMIT, f"all {most:,} steps were taken") if steps >= most else None


class Probed(NamedTuple):
    least: float  # singular value of the preconditioned matrix, apart from zeros
    null: Array | None  # a null vector, if there is one


def with_values(csr: Any, values: Array) -> Any:
    """Shares the indices."""
    return sp.csr_array((values, csr.indices, csr.indptr), csr.shape)


def column_lengths(csr: Any) -> Array:
    """Of a matrix in units near 1. Entries below 1e-150 count as that, so that no square underflows."""
    squares = np.abs(csr.data).clip(_TINIEST)
    lengths: Array = np.sqrt(np.bincount(csr.indices, np.square(squares, out=squares), csr.shape[1]))
    return lengths


class Side:
    """C has no empty column, and no singular value below `floor`. B is C with its columns scaled."""

    def __init__(self, C: Any, floor: float, effort: Effort) -> None:
        self._effort, (m, n) = effort, C.shape
        effort.reserve(2 * bytes_of(C.nnz, m + n, C.dtype) + _VECTORS * (m + n) * C.dtype.itemsize, "LSMR")
        lengths, named = column_lengths(C), effort.options.preconditioner
        self.is_even = named == "none" or bool(lengths.max() <= _EVEN * lengths.min())
        self.scale = np.full(n, 1 / lengths.max()) if self.is_even else 1 / lengths
        self._B = B = with_values(C, C.data * self.scale[C.indices])
        forward, adjoint = product_operator(rows_of(B)), product_operator(rows_of(B.conj(copy=False).T.tocsr()))
        self._forward, self._adjoint = functools.partial(forward, length=m), functools.partial(adjoint, length=n)
        self._step_work = forward.work + adjoint.work + _VECTOR_PASSES * VECTOR_WORK * (m + n) + _CALL_WORK
        self._floor, self._random = floor * float(self.scale.min()), np.random.default_rng(0)
        self.factors: Factors | None = None
        forms = [form for form in (QUICK, STABLE) if named in ("auto", form.factorisation)]
        self._untried = [Augmented(B, form, effort.options) for form in forms]
        self._refused = 0.0  # the work for which a factorisation is known not to be had
        self._refusal: Halt | None = None
        if forms and (named != "auto" or C.nnz < SMALL_ENTRIES):
            why = "it was named" if named != "auto" else "the system is small"
            if not self.strengthen(why) and named != "auto" and self._refusal:
                raise self._refusal

    @property
    def name(self) -> str:
        return self.factors.form.factorisation if self.factors else "none" if self.is_even else "jacobi"

    @cached_property
    def _magnitudes(self) -> Any:
        return with_values(self._B, np.abs(self._B.data))

    def strengthen(self, why: str, limit: float = math.inf) -> bool:
        """False if no stronger preconditioner can be had for that much work."""
        effort = self._effort
        while self._untried:
            form = self._untried[0].form
            LOGGER.info("Factorising the augmented system by %s: %s.", form.factorisation, why)
            effort.budget.logbook.enter(Stage.SETUP, form.factorisation)
            try:
                factors = self._untried[0].factorise(effort.budget, limit, effort.memory)
            except Halt as halt:
                LOGGER.info("That was given up: %s.", halt.detail)
                self._refusal, self._refused = halt, max(halt.needs, 2 * limit)
                if halt.status == Status.ABANDONED:
                    return False
                # Past a limit, the next form would be dearer still.
                self._untried = self._untried[1:] if halt.status == Status.SETUP_FAILED else []
            else:
                effort.memory += (self.factors.memory if self.factors else 0) - factors.memory
                self.factors, self._untried = factors, self._untried[1:]
                return True
        return False

    def fit(self, c: Array, reduction: float, start: float) -> Array:
        """An x that minimises ‖c - Cx‖. `start` is the relative gradient that the history goes on from."""
        x: Array = self.scale * self._run(self._tall(), c, reduction, start).x
        return x

    def shortest(self, c: Array, reduction: float, start: float) -> Array:
        """The shortest x with Cᴴx = c, where there is one."""
        wide = Operators(self._adjoint, self._forward, left=self.factors and self.factors.inverse)
        return self._run(wide, self.scale * c, reduction, start).x

    def error_of_fit(self, r: Array, probed: Probed) -> float:
        """About max|error| of an x that leaves this residual, without factors."""
        spread = _spread(self._adjoint(r), r, probed)
        return spread * float(self.scale.max())

    def error_of_shortest(self, r: Array, probed: Probed) -> float:
        return _spread(self._forward(self.scale * r), self.scale * r, probed)

    def noise(self, r: Array) -> Array:
        """What errors like those of rounding Bᴴr would add to a fit. A correction may repeat them, and so miss them."""
        assert self.factors
        errors = _ROUNDING * (self._magnitudes.T @ np.abs(r)) * draws(0, len(self.scale), r.dtype)
        change: Array = self.scale * self.factors.inverse(errors)
        return change

    def hidden_error(self, r: Array, probed: Probed) -> float:
        """The same in modes below δ, which the factors do not see."""
        if not self.factors or probed.least**2 > 0.5:
            return 0.0
        least = max(probed.least * self.factors.form.delta, EPSILON)
        return EPSILON * norm(r) / math.sqrt(len(r)) / least**2 * float(self.scale.max())

    def probe(self) -> Probed:
        """Recovers a random e from Be. What stays behind is a null vector. Raises Halt if it is neither."""
        if self._floor > _KNOWN_FROM and not self.factors:
            return Probed(self._floor, None)
        e = self._random.standard_normal(len(self.scale)).astype(self._B.dtype)
        image, least = self._forward(e), math.inf
        while True:
            run = self._run(self._tall(), image, _PROBE_REDUCTION, None, e)
            e -= run.x
            before, image, least = norm(image), self._forward(e), min(least, run.least_singular_value())
            if norm(e) <= _VANISHED:
                return Probed(least, None)
            if norm(image) <= _NULL * norm(self._magnitudes @ np.abs(e)):
                return Probed(least, self.scale * e)
            if not norm(image) < _PROBE_GAIN * before:
                raise Halt(Status.STAGNATION, "it could not resolve the slowest modes of a test system")

    def _tall(self) -> Operators:
        return Operators(self._forward, self._adjoint, right=self.factors and self.factors.inverse)

    def _run(
        self, operators: Operators, c: Array, reduction: float, start: float | None, known: Array | None = None
    ) -> Lsmr:
        """A probe has no `start`, and ends once it has the `known` x. A limit halts it, but only ends another run."""
        effort, factors, logbook = self._effort, self.factors, self._effort.budget.logbook
        stage, runs = (Stage.CHECK, effort.solves + 1) if start is None else (Stage.ITERATION, effort.solves)
        logbook.enter(stage, self.name)
        run, history = Lsmr(operators, c), effort.history if start is not None else []
        gradients = [run.gradient]
        # Below the noise, LSMR would chase the rounding errors into the null space.
        aim = max(reduction * run.gradient, _NOISE / (factors.form.delta if factors else 1.0) * run.size)
        while run.gradient > (aim if len(gradients) > 1 else 0):
            if start is None and (halt := effort.limit_reached(len(history) // _PROBE_STEPS)):
                raise halt
            if start is not None and effort.limit_reached(len(history)):
                break
            run.step()
            gradients.append(run.gradient)
            history.append(run.gradient / gradients[0] * (start or 1.0))
            steps = logbook.steps = len(gradients) - 1
            logbook.residual = history[-1]
            if not factors and steps % _LOOK_EVERY:
                continue
            if (known is not None and norm(known - run.x) <= _VANISHED) or (
                factors and steps == _MOST_FACTORISED_STEPS
            ):
                break
            if not factors:
                self._reconsider(runs * steps_needed(gradients, aim))
                if logbook.stage != stage:
                    logbook.enter(stage, self.name)
        return run

    def _reconsider(self, steps: float) -> None:
        ahead = steps * self._step_work
        if (
            steps < _FEW_STEPS
            or not self._untried
            or ahead < max(self._refused, _WORTH_ASKING * self._untried[0].analysis_work)
        ):
            return
        if self.strengthen(f"LSMR needs about {steps:,.0f} more steps", ahead):
            raise Stronger(f"at its rate it needed about {steps:,.0f} more steps")


def steps_needed(gradients: list[float], aim: float) -> float:
    """By the rate of the later half. LSMR slows down, so it is believed to need at least what it has taken."""
    taken = len(gradients) - 1
    if gradients[-1] <= aim:
        return 0.0
    rate = math.log(gradients[taken // 2] / gradients[-1]) / (taken - taken // 2)
    return min(max(math.log(gradients[-1] / aim) / max(rate, 1e-9), taken), DEFAULT_STEPS)


def _spread(gradient: Array, r: Array, probed: Probed) -> float:
    """‖error‖₂ is at most the gradient over σ². The largest entry is about three times their root mean square."""
    bound = max(norm(gradient), EPSILON * norm(r)) / max(probed.least**2, EPSILON)
    return min(3 / math.sqrt(len(gradient)), 1.0) * bound
