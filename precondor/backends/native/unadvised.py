"""Factorises without asking for advice, where that is plainly cheap. The advice is sought only if it fails."""

import functools
import os

from precondor.advisor.ranking import rank_without_network
from precondor.advisor.recommend import SMALL_ENTRIES
from precondor.advisor.recommendation import Recommendation
from precondor.backends.native.backend import Native
from precondor.backends.native.small import is_plain, small_factors
from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows
from precondor.core.backend import Prepared
from precondor.core.driver import Driver
from precondor.core.thresholds import LEAST_MARGIN
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.cost.logbook import LOGGER, Stage
from precondor.errors import Halt
from precondor.matrix.canonical import matrix_of
from precondor.preconditioners.candidates import CANDIDATES, candidate

# By the labels, ordering at once is the faster on average below so many entries, or below the second with short rows.
_FEW_ENTRIES, _SPARSE_ENTRIES, _SHORT_ROW = 60_000, 250_000, 4.5
_TOKEN_BYTES = 16
_PLAINLY_CHEAP = 4  # times what the order and the advice cost together


def driver_for(backend: Native, columns: int, solves: int, budget: Budget) -> Driver:
    matrix, options = backend.matrix, backend.options
    if not backend.has_entries:
        budget.logbook.enter(Stage.ADVICE)
        return Driver(backend, solves)
    if options.remember is None:
        matrix.pattern = os.urandom(_TOKEN_BYTES)  # no later matrix is compared with it, so a digest would be wasted
    prepared = small_factors(matrix, columns, options, budget) or _cheap_factors(backend, budget)
    if prepared is None:
        budget.logbook.enter(Stage.ADVICE)
        is_dear = bool(backend.analyses)  # so even a small system is worth the network's time
        return Driver(backend, solves, options.advisor.advise(matrix, options.names, solves) if is_dear else None)
    driver = Driver(backend, solves, prepared=prepared)
    copies = (part.copy() for part in matrix.rows)  # the caller may change A before reading the advice
    driver.deferred_advice = functools.partial(_advice, prepared.candidate.name, solves, *copies)
    return driver


def _cheap_factors(backend: Native, budget: Budget) -> Prepared | None:
    """An order that shows them to be dear is kept, for the scheduler to use or drop."""
    matrix, options = backend.matrix, backend.options
    if not (is_plain(options) and options.remember is None and _is_worth_ordering(backend)):
        return None
    name = "lu_symmetric" if candidate("cholesky").objection(matrix.traits) else "cholesky"
    limit = _PLAINLY_CHEAP * (work.ordering(matrix.nnz, matrix.n) + work.advice(matrix.nnz, matrix.n))
    LOGGER.info("Trying %s: for so few entries, it may cost less than the advice.", name)
    try:
        return backend.set_up(name, budget, limit)
    except Halt:
        return None


def _is_worth_ordering(backend: Native) -> bool:
    """A dominant diagonal promises an iteration that ends sooner than the order would."""
    n, entries = backend.matrix.n, backend.matrix.nnz
    is_few = entries < max(_FEW_ENTRIES, min(_SPARSE_ENTRIES, _SHORT_ROW * n))
    return entries < SMALL_ENTRIES or (is_few and backend.structure.margin < LEAST_MARGIN)


def _advice(taken: str, solves: int, *rows: Array) -> Recommendation:
    return rank_without_network(matrix_of(Rows(*rows), len(rows[0]) - 1).traits, CANDIDATES, solves, taken)
