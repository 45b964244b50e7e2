"""Runs the elimination on several threads. The factor is the same, bit for bit, on any number of them."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.blas import blas_for, serial_blas
from precondor.compiled.sparse import Rows, bytes_of
from precondor.compiled.team import in_threads
from precondor.cost import work
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.cost.logbook import LOGGER
from precondor.cost.scaling import factorisation_speed
from precondor.errors import Halt, Status
from precondor.factor.arrangement import Arrangement
from precondor.factor.supernodal.elimination import (
    BROKEN,
    DONE,
    ENTRIES,
    EXTRA_MULTIPLICATIONS,
    FULL,
    NEXT_TASK,
    SLOTS,
    STOP,
    WIDTH,
    Job,
    Limits,
    Scratch,
    eliminate,
    side_of,
)
from precondor.factor.supernodal.factor import (
    OVERHANG,
    Factor,
    Form,
    Room,
    empty_factor,
    resized,
)
from precondor.factor.supernodal.ldu import LDU
from precondor.factor.supernodal.panels import WIDEST, Layout
from precondor.factor.supernodal.tasks import tasks_for
from precondor.matrix.canonical import transposed

QUICK, STRICT = 1e-6, 1e-2  # thresholds for a pivot: where x is refined anyway, and where nothing can be
_DOUBLE = Limits(threshold=QUICK, least=0.0, noise=1e-11, negligible=1e-14, flushed=1e-140)
_SINGLE = Limits(threshold=1e-4, least=1e-5, noise=0.0, negligible=0.0, flushed=1e-17)
_SINGLE_TYPES = {"f": np.dtype(np.float32), "c": np.dtype(np.complex64)}
_THREADS_FROM = 2e7  # work
_PRODUCT_ENTRIES = 2**16  # a strip of an update stays in the second cache
_GROWTH, _LEAST_GROWTH = 3, 0.1  # the room for delayed pivots, over what they have asked for and over the layout
_MOST_GROWTH, _ALWAYS_ALLOWED = 10, 1e7  # beyond that multiple of the layout and these entries, free pivots are cheaper
_SPARE = 1.3  # and for the next matrix, over what this one took
_LEEWAY = 3  # delayed pivots may cost this multiple of the estimate, even where another candidate is waiting


class Task(NamedTuple):
    """To factorise `rows` as arranged, but for the last `kept` unknowns."""

    rows: Rows
    arrangement: Arrangement
    layout: Layout
    form: Form
    room: Room
    threads: int = 1
    threshold: float = QUICK
    kept: int = 0


def factors_of(task: Task, single: bool, budget: Budget) -> LDU:
    """With `single`, they are in single precision unless a pivot comes near rounding level there."""
    layout, form, double = task.layout, task.form, task.rows.values.dtype
    cost = work.supernodal(
        form.halves * layout.entries, form.halves * layout.panels["multiplications"].sum(), layout.n, double.kind == "c"
    )
    task = task if cost > _THREADS_FROM else task._replace(threads=1)
    mirror_image = (form.halves - 1) * bytes_of(len(task.rows.values), layout.n, double)
    scratch = mirror_image + task.threads * (
        4 * form.halves * layout.n + (WIDEST**2 + _PRODUCT_ENTRIES) * double.itemsize
    )
    for dtype in (_SINGLE_TYPES[double.kind], double)[not single :]:
        budget.require(
            scratch + _bytes(layout, form.halves * layout.entries + task.room.entries, layout.n, dtype), "the factors"
        )
        share = 1 / factorisation_speed(task.threads) / (1 if dtype == double else work.SINGLE_GAIN)
        budget.work_limit += (1 + _LEEWAY) * share * cost
        budget.spend(share * cost)
        if factor := factorise(task, dtype, budget):
            budget.reserve(_bytes(layout, len(factor.values), factor.names.shape[1], dtype), "the factors")
            return LDU(factor, layout, task.arrangement, double)
    raise Halt(Status.SETUP_FAILED, "the factors overflowed")


def _bytes(layout: Layout, entries: int, slots: int, dtype: Any) -> float:
    return float(layout.nbytes + (entries + 4 * slots) * dtype.itemsize + 50 * slots)


def factorise(task: Task, dtype: Any, budget: Budget) -> Factor | None:
    """In `dtype`. None if it overflows, or needs more precision than that."""
    rows, arrangement, layout, form, room, threads, threshold, kept = task
    n, panels, factor = layout.n, layout.panels, empty_factor(layout, form, dtype, room)
    by_rows = side_of(rows, arrangement)
    by_columns = side_of(transposed(rows), arrangement.transposed()) if form.halves == 2 else by_rows
    costs = work.panels(panels["multiplications"][:-1], panels["scattered"][:-1], form.halves, dtype.kind == "c")
    tasks, task_work = tasks_for(panels["parent"][:-1].copy(), costs, threads)
    board, planned = np.zeros(DONE + len(panels), np.int64), -(-form.halves * layout.entries // OVERHANG) * OVERHANG
    board[ENTRIES], board[SLOTS], board[WIDTH] = planned, n, WIDEST
    limits = _DOUBLE._replace(threshold=threshold) if dtype == rows.values.dtype else _SINGLE
    sides = by_columns, by_rows
    job = Job(factor, sides, panels, layout.updates, n - kept, tasks, task_work, board, limits, blas_for(dtype))
    with serial_blas():
        while _run(job, [_scratch(layout, form, room.width, dtype) for _ in range(threads)], budget):
            if board[ENTRIES] > _MOST_GROWTH * planned + _ALWAYS_ALLOWED:
                raise Halt(Status.SETUP_FAILED, "too many pivots had to be delayed")
            entries, slots = (_grown(int(board[used]), own) for used, own in ((ENTRIES, planned), (SLOTS, n)))
            budget.require(_bytes(layout, entries, slots, dtype), "the delayed pivots")
            job = job._replace(factor=resized(job.factor, entries, slots))
            room.width = max(room.width, _grown(int(board[WIDTH]), WIDEST))
    entries, slots = int(board[ENTRIES]), int(board[SLOTS])
    room.entries, room.slots = int(_SPARE * (entries - planned)), int(_SPARE * (slots - n))
    if board[BROKEN]:
        return None
    if slots > n:
        LOGGER.debug("Small pivots were delayed, which added %.2g entries to the factors.", entries - planned)
    return resized(job.factor, entries, slots) if job.factor.names.shape[1] > n else job.factor


def _grown(wanted: int, planned: int) -> int:
    return planned + int(max(_GROWTH * (wanted - planned), _LEAST_GROWTH * planned))


def _scratch(layout: Layout, form: Form, widest: int, dtype: Any) -> Scratch:
    local, places = np.empty((form.halves, layout.n), np.int32), np.empty(layout.tallest, np.int64)
    scaled, product = np.zeros(WIDEST * widest + OVERHANG, dtype), np.empty(_PRODUCT_ENTRIES, dtype)
    return Scratch(local, places, scaled, product, np.empty(widest, np.int64))


def _run(job: Job, scratches: list[Scratch], budget: Budget) -> bool:
    """Whether it has to go on with more room. The caller comes back between tasks, to hear Ctrl-C and the clock."""
    board = job.board
    board[NEXT_TASK] = board[STOP] = board[FULL] = 0
    eliminate(job, scratches[0], 0.0)  # compiles here, where Ctrl-C is heard

    def stop() -> None:
        board[STOP] = not is_over

    @serial_blas()
    def help_out(scratch: Scratch) -> None:
        eliminate(job, scratch, math.inf)

    is_over, counted = False, int(board[EXTRA_MULTIPLICATIONS])
    with in_threads([functools.partial(help_out, scratch) for scratch in scratches[1:]], stop):
        while eliminate(job, scratches[0], float(SLICE_WORK)):
            earlier, counted = counted, int(board[EXTRA_MULTIPLICATIONS])
            budget.spend(work.delayed_pivots(counted - earlier))
        is_over = True  # the others finish their tasks
    return bool(board[FULL] and not board[BROKEN])
