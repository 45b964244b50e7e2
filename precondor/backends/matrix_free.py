"""Backends for products with A that are not ours: a caller's operator, or those of the caller's own iteration."""

import dataclasses
import math
from typing import Any

import numpy as np

from precondor.advisor.recommendation import Recommendation
from precondor.backends.native.backend import Native, NativePrepared
from precondor.backends.native.singular import null_basis
from precondor.compiled.callback import python_operator
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator, chain
from precondor.compiled.sparse import work_of
from precondor.compiled.team import SOLO
from precondor.compiled.vectors import norm, weighted_norm
from precondor.core.backend import Prepared
from precondor.core.options import Options
from precondor.core.scheduler import CostEstimate
from precondor.core.structure import Structure
from precondor.core.thresholds import GIVEN_NULL
from precondor.cost.budget import Budget
from precondor.errors import InputError
from precondor.krylov.equations import MatrixEquations
from precondor.krylov.method import Preconditioned
from precondor.krylov.residual import Sizes
from precondor.matrix.matrix_free import Approximated
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import Candidate

_EXPENSIVE = 40  # a product that is not ours counts as so many of ours
_CALL_WORK = 30_000  # and the call into Python as this much more
# A step costs about this many products, and as many more for each copy of A that its preconditioner holds.
_STEP_PRODUCTS = 2
_FACTORED_STEPS = 4  # with the complete factors of an approximation


class ExpensiveProducts(Native):
    """Prefers the candidates that take few steps."""

    @property
    def product_work(self) -> float:
        return _EXPENSIVE * work_of(self.matrix.rows) + _CALL_WORK

    def cost_estimates(self, advice: Recommendation, solves: int) -> list[CostEstimate]:
        def with_products(estimate: CostEstimate) -> CostEstimate:
            if estimate.exact:
                steps = 1 if self.has_entries else _FACTORED_STEPS
                return estimate._replace(iteration=steps * (estimate.iteration + self.product_work))
            step = (
                _STEP_PRODUCTS * (1 + self.candidate(estimate.name).preconditioner.memory) * work_of(self.matrix.rows)
            )
            return estimate._replace(iteration=estimate.iteration * (1 + self.product_work / step))

        estimates = [with_products(each) for each in super().cost_estimates(advice, solves)]
        return estimates if self.options.policy == "memory" else sorted(estimates, key=lambda each: each.cost(solves))

    def product(self) -> Operator:
        A = super().product()
        A.work = self.product_work
        return A

    def _build(self, chosen: Candidate, setup: Setup) -> Preconditioned:
        system, A = chosen.build(setup), self.product()
        return dataclasses.replace(system, matrix=A, product=chain(A, system.inverse, self.n))


class _OperatorEquations(MatrixEquations):
    """The residual is the operator's. The approximation tells the size of its rounding errors."""

    def __init__(self, backend: "MatrixFree", b: Array) -> None:
        super().__init__(backend.matrix, b)
        self._times = backend.approximated.times

    def sizes(self, x: Array, r: Array) -> Sizes:
        own = super().sizes(x, r)
        if not math.isfinite(own.largest_x):
            return own
        r[:] = self.exact_residual(x)
        with np.errstate(all="ignore"):
            peak = float(np.abs(r * self.row_scale).max())
        return own._replace(plain=norm(r), scaled=weighted_norm(r, self.row_scale), peak=peak, backward_error=1.0)

    def exact_residual(self, x: Array) -> Array:
        return self.b - self._times(x) if x.any() else self.b.copy()


class MatrixFree(ExpensiveProducts):
    """The preconditioners are built from the approximation, so not even its factorisation is exact."""

    has_entries, needs_double = False, True

    def __init__(self, matrix: Approximated, options: Options) -> None:
        if options.device:
            raise InputError("An operator runs on the host, so approximation cannot be used with a device.")
        self.approximated = matrix
        super().__init__(matrix, options)
        self.team = SOLO  # waiting threads would take the cores from the operator

    def equations(self, b: Array) -> MatrixEquations:
        return _OperatorEquations(self, b)

    def survey(self) -> Structure:
        return super().survey().without_proofs()

    def cost_estimates(self, advice: Recommendation, solves: int) -> list[CostEstimate]:
        estimates = super().cost_estimates(advice, solves)
        general = [each for each in estimates if not self.candidate(each.name).method.symmetric]
        return estimates if general == estimates or self.approximated.is_hermitian else general or estimates

    def product(self) -> Operator:
        return python_operator(self.approximated.times, self.n, self.matrix.dtype, self.product_work)

    def inconsistency(self, b: Array, budget: Budget) -> None:
        return None

    def block_width(self, prepared: Prepared | None, first: Candidate) -> int:
        return 1

    def adopt(self, earlier: Prepared) -> Prepared | None:
        assert isinstance(earlier, NativePrepared)
        if earlier.candidate.method.symmetric and not self.approximated.is_hermitian:
            return None
        return self.house(dataclasses.replace(earlier, stale=True))

    def _null_spaces_of(self, vectors: Any) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        def is_null(vector: Array) -> bool:
            parts = (vector,) if self.matrix.dtype.kind == "c" else (vector.real, vector.imag)
            return all(
                np.abs(self.approximated.times(each) * self.matrix.row_scale).max() <= GIVEN_NULL for each in parts
            )

        basis = null_basis(self.matrix, vectors, is_null)
        return basis, basis * self.approximated.is_hermitian

    def _build(self, chosen: Candidate, setup: Setup) -> Preconditioned:
        return dataclasses.replace(super()._build(chosen, setup), exact=False)
