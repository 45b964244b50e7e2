"""A fork-join team of threads for kernels.

Numba's own threading layers are not all safe after a fork, or under several calling threads. A team belongs to
one solver, and its workers live only while that iterates. A task is cut into the same parts whichever thread
runs them, so the answer depends on the team's size alone. The caller takes any part that no worker has claimed.
"""

import contextlib
import functools
import os
import platform
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils

from precondor.compiled.jit import Array, intrinsic, kernel

# Places on a team's board, a cache line apart. Part k's flag is at _FLAGS + _LINE * k.
_LINE = 16
_SIZE, _STOP, _ENTRY, _ARGUMENTS, _DONE, _FLAGS = 0, 1, _LINE, _LINE + 1, 2 * _LINE, 3 * _LINE
_SPINS_BEFORE_GIVING_WAY, _SPINS_BEFORE_SLEEPING = 100, 3000
_WORD = ir.IntType(64)
_TASK = ir.FunctionType(ir.VoidType(), [_WORD, _WORD, _WORD])


def even_cuts(progress: Array, parts: int) -> Array:
    """Part k has rows cuts[k] to cuts[k + 1]. `progress` is the effort before each row, and after the last."""
    cuts = np.asarray(np.searchsorted(progress, np.linspace(0, progress[-1], parts + 1)))
    cuts[-1] = len(progress) - 1  # the last rows may be empty
    return cuts


@contextlib.contextmanager
def in_threads(tasks: Iterable[Callable[[], object]], stop: Callable[[], None]) -> Iterator[None]:
    """Runs each task beside the caller. On leaving, `stop` makes them end, and they are joined."""
    workers: list[threading.Thread] = []
    try:
        for task in tasks:
            worker = threading.Thread(target=task, daemon=True)
            with contextlib.suppress(RuntimeError):  # no thread to be had: the others do its part
                worker.start()
                workers.append(worker)
        yield
    finally:
        stop()
        for worker in workers:
            worker.join()


class Team:
    def __init__(self, size: int) -> None:
        self.size = size
        self.board = np.zeros(_FLAGS + _LINE * size, np.int64)
        self.board[_SIZE] = size

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        if self.size == 1:
            yield
            return
        self._stop()
        _serve(self.board, 1)  # compiles here, where Ctrl-C is heard
        self.board[_STOP] = 0
        with in_threads([functools.partial(self._work, part) for part in range(1, self.size)], self._stop):
            yield

    def _stop(self) -> None:
        self.board[_STOP] = 1

    def _work(self, part: int) -> None:
        while _serve(self.board, part):
            time.sleep(0)


SOLO = Team(1)


def _address(context: Any, builder: Any, board_type: Any, board: Any, place: Any) -> Any:
    return builder.gep(context.make_array(board_type)(context, builder, board).data, [place])


@intrinsic
def acquire(typing: Any, board: Any, place: Any) -> Any:
    """board[place], and all that was written before it was released."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, board, *arguments), "acquire", 8)

    return types.int64(board, types.int64), generate


@intrinsic
def release(typing: Any, board: Any, place: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store_atomic(arguments[2], _address(context, builder, board, *arguments[:2]), "release", 8)

    return types.void(board, types.int64, types.int64), generate


def _read_modify_write(operation: str) -> Any:
    def atomic(typing: Any, board: Any, place: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            address = _address(context, builder, board, *arguments[:2])
            return builder.atomic_rmw(operation, address, arguments[2], "acq_rel")

        return types.int64(board, types.int64, types.int64), generate

    return intrinsic(atomic)


exchange, fetch_and_add = _read_modify_write("xchg"), _read_modify_write("add")


@intrinsic
def _pause(typing: Any) -> Any:
    """Tells the processor that this is a waiting loop."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), [])

    return types.void(), generate


@intrinsic
def _give_way(typing: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> None:
        if os.name == "posix":
            kind = ir.FunctionType(ir.IntType(32), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])

    return types.void(), generate


@kernel
def wait(spins: int) -> int:
    """One more turn of a waiting loop. The awaited thread may need this very core, as when BLAS holds the others."""
    _pause()
    if spins >= _SPINS_BEFORE_GIVING_WAY:
        _give_way()
    return spins + 1


@intrinsic
def _call(typing: Any, entry: Any, arguments: Any, part: Any, parts: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.call(builder.inttoptr(values[0], _TASK.as_pointer()), values[1:])

    return types.void(types.int64, types.int64, types.int64, types.int64), generate


@kernel
def _run_if_unclaimed(board: Array, part: int) -> bool:
    flag = _FLAGS + _LINE * part
    if not (acquire(board, flag) and exchange(board, flag, 0)):
        return False
    _call(board[_ENTRY], board[_ARGUMENTS], part, board[_SIZE])
    fetch_and_add(board, _DONE, 1)
    return True


@kernel
def _serve(board: Array, part: int) -> bool:
    """Returns True after a long wait, so that the thread can sleep; False when the team stops."""
    idle = 0
    while idle < _SPINS_BEFORE_SLEEPING:
        if acquire(board, _STOP):
            return False
        idle = 0 if _run_if_unclaimed(board, part) else wait(idle)
    return True


@kernel
def _run(board: Array, entry: int, arguments: int) -> None:
    parts = board[_SIZE]
    if parts > 1:
        board[_ENTRY], board[_ARGUMENTS], board[_DONE] = entry, arguments, 1
        for part in range(1, parts):
            release(board, _FLAGS + _LINE * part, 1)
    _call(entry, arguments, 0, parts)
    if parts > 1:
        for part in range(1, parts):
            _run_if_unclaimed(board, part)
        spins = 0
        while acquire(board, _DONE) < parts:
            spins = wait(spins)


@intrinsic
def share(typing: Any, board: Any, function: Any, arguments: Any) -> Any:
    """Calls `function(*arguments, part, parts)` for every part, and returns when all are done."""
    signature = typing.resolve_function_type(function, (*arguments, types.int64, types.int64), {})
    run_signature = typing.resolve_function_type(typeof(_run), (board, types.int64, types.int64), {})

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        task = function.dispatcher.overloads[signature.args]
        run = typeof(_run).dispatcher.overloads[run_signature.args]
        context.add_linking_libs([task.library, run.library])
        stored = cgutils.alloca_once_value(builder, values[2])
        entry = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task_entry"))
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        loaded = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(entry.args[0], stored.type)))
        context.call_internal_no_propagate(inner, task.fndesc, signature, [*loaded, *entry.args[1:]])
        inner.ret_void()
        addresses = [builder.ptrtoint(entry, _WORD), builder.ptrtoint(stored, _WORD)]
        context.call_internal_no_propagate(builder, run.fndesc, run_signature, [values[0], *addresses])

    return types.void(board, function, arguments), generate


@kernel
def span(n: int, part: int, parts: int) -> slice:
    """A part's share of n entries. Shares meet at cache lines."""
    return slice(n * part // parts & ~15, n if part == parts - 1 else n * (part + 1) // parts & ~15)
