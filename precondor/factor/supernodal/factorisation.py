"""Runs the elimination on several threads. The factor is the same, bit for bit, on any number of them."""

import functools
import math
from typing import Any

import numpy as np

from precondor.compiled.blas import blas_for, serial_blas
from precondor.compiled.jit import Array, kernel
from precondor.compiled.sparse import Rows, bytes_of, csr_of, rows_of
from precondor.compiled.team import in_threads
from precondor.cost import work
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.cost.scaling import factorisation_speed
from precondor.errors import Halt, Status
from precondor.factor.adjoint import TwoWay
from precondor.factor.arrangement import Arrangement, undone
from precondor.factor.supernodal.elimination import (
    BROKEN,
    DONE,
    STOP,
    Job,
    Limits,
    Scratch,
    Side,
    eliminate,
)
from precondor.factor.supernodal.factor import OVERHANG, Factor, Form, empty_factor
from precondor.factor.supernodal.panels import WIDEST, Layout
from precondor.factor.supernodal.substitution import inverse_of
from precondor.factor.tree import ROOT

_DOUBLE = Limits(growth=1e-8, least=1e-18, noise=1e-11, negligible=1e-14, flushed=1e-140, may_raise=True)
_SINGLE = Limits(growth=1e-4, least=1e-5, noise=0.0, negligible=0.0, flushed=1e-17, may_raise=False)
_SINGLE_TYPES = {"f": np.dtype(np.float32), "c": np.dtype(np.complex64)}
_THREADS_FROM = 2e7  # work
_PRODUCT_ENTRIES = 2**16  # a strip of an update stays in the second cache
_TASKS_A_THREAD = 16


def inverse(
    rows: Rows, arrangement: Arrangement, layout: Layout, form: Form, single: bool, threads: int, budget: Budget
) -> TwoWay:
    """Of A. With `single`, it is in single precision unless a pivot comes near rounding level there."""
    n, double = len(arrangement.rows), rows.values.dtype
    cost = work.supernodal(
        form.halves * layout.entries, form.halves * layout.panels["multiplications"].sum(), n, double.kind == "c"
    )
    threads = threads if cost > _THREADS_FROM else 1
    transposed = (form.halves - 1) * bytes_of(len(rows.values), n, double)
    scratch = transposed + threads * (4 * n + (WIDEST**2 + _PRODUCT_ENTRIES) * double.itemsize)
    factor = None
    for dtype in (_SINGLE_TYPES[double.kind], double)[not single :]:
        budget.require(scratch + _bytes(layout, form, dtype), "the factors")
        share = 1 / factorisation_speed(threads) / (1 if dtype == double else work.SINGLE_GAIN)
        budget.work_limit += share * cost
        budget.spend(share * cost)
        if factor := factorise(rows, arrangement, layout, form, dtype, threads, budget):
            break
    if factor is None:
        raise Halt(Status.SETUP_FAILED, "the factors overflowed")
    budget.reserve(_bytes(layout, form, dtype), "the factors")
    return undone(arrangement, inverse_of(factor, double))


def _bytes(layout: Layout, form: Form, dtype: Any) -> float:
    n = layout.panels["first"][-1]
    return float(layout.nbytes + (form.halves * layout.entries + 4 * int(n)) * dtype.itemsize + 50 * int(n))


def factorise(
    rows: Rows, arrangement: Arrangement, layout: Layout, form: Form, dtype: Any, threads: int, budget: Budget
) -> Factor | None:
    """Of the arranged matrix, in `dtype`. None if it overflows, or needs more precision than that."""
    n, panels = len(arrangement.rows), layout.panels
    factor = empty_factor(layout, form, dtype)
    by_rows = _side(rows, arrangement)
    by_columns = _side(rows_of(csr_of(rows, n).tocsc()), arrangement.transposed()) if form.halves == 2 else by_rows
    costs = work.panels(panels["multiplications"][:-1], panels["scattered"][:-1], form.halves, dtype.kind == "c")
    tasks, task_work = _tasks(panels["parent"][:-1].copy(), costs, threads)
    board = np.zeros(DONE + len(panels), np.int64)
    limits = _DOUBLE if dtype == rows.values.dtype else _SINGLE
    job = Job(factor, (by_columns, by_rows), layout.updates, tasks, task_work, board, limits, blas_for(dtype))
    with serial_blas():
        _run(job, [_scratch(n, layout, dtype) for _ in range(threads)], budget)
    return None if board[BROKEN] else factor


def _side(rows: Rows, arrangement: Arrangement) -> Side:
    place = np.empty(len(arrangement.columns), np.int32)
    place[arrangement.columns] = np.arange(len(place), dtype=np.int32)
    own, other = arrangement.row_scale[arrangement.rows], arrangement.column_scale[arrangement.columns]
    return Side(rows, arrangement.rows, place, own, other)


def _scratch(n: int, layout: Layout, dtype: Any) -> Scratch:
    local, places = np.empty(n, np.int32), np.empty(layout.tallest, np.int64)
    return Scratch(local, places, np.zeros(WIDEST**2 + OVERHANG, dtype), np.empty(_PRODUCT_ENTRIES, dtype))


def _run(job: Job, scratches: list[Scratch], budget: Budget) -> None:
    """The caller comes back between tasks, to hear Ctrl-C and the clock. No thread leaves a task half done."""
    eliminate(job, scratches[0], 0.0)  # compiles here, where Ctrl-C is heard

    def stop() -> None:
        job.board[STOP] = 1

    @serial_blas()
    def work(scratch: Scratch) -> None:
        eliminate(job, scratch, math.inf)

    with in_threads([functools.partial(work, scratch) for scratch in scratches[1:]], stop):
        while eliminate(job, scratches[0], float(SLICE_WORK)):
            budget.spend(0)


def _tasks(parent: Array, costs: Array, threads: int) -> tuple[Array, Array]:
    """Small subtrees, the dearest first, and then the panels above them one by one, the deepest first."""
    before = np.concatenate(([0], np.cumsum(costs)))
    if threads == 1:
        ends = np.unique(np.append(np.searchsorted(before, np.arange(0, before[-1], SLICE_WORK / 4)), len(costs)))
        tasks = np.column_stack((ends[:-1], ends[1:]))
        return tasks, np.diff(before[ends])
    tasks, depth = np.empty((len(costs), 2), np.int64), np.zeros(len(costs))
    most = min(before[-1] / (_TASKS_A_THREAD * threads), SLICE_WORK / 4)
    count = _divide(parent, before, most, np.arange(len(costs)), np.empty(len(costs)), tasks, depth)
    tasks = tasks[np.argsort(-depth[:count], kind="stable")]
    return tasks, before[tasks[:, 1]] - before[tasks[:, 0]]


@kernel
def _divide(parent: Array, before: Array, most: float, first: Array, path: Array, tasks: Array, depth: Array) -> int:
    """A task's depth is the work from it to the root, so it exceeds that of any task that waits for it."""
    for p in range(len(parent)):
        if parent[p] != ROOT:
            first[parent[p]] = min(first[parent[p]], first[p])
    p, count = len(parent) - 1, 0
    while p >= 0:
        above, begin = 0.0 if parent[p] == ROOT else path[parent[p]], p
        if before[p + 1] - before[first[p]] > most:
            depth[count] = path[p] = above + before[p + 1] - before[p]
        else:
            begin = first[p]
            while begin and parent[begin - 1] == parent[p] and before[p + 1] - before[first[begin - 1]] <= most:
                begin = first[begin - 1]
            depth[count] = before[-1] + before[p + 1] - before[begin]
        tasks[count, 0], tasks[count, 1] = begin, p + 1
        p, count = begin - 1, count + 1
    return count
