"""A child process that does the timing, so that a run which overruns or crashes can be killed.

Dask's workers are daemons, which `multiprocessing` forbids to have children; hence `subprocess`.
"""

import contextlib
import io
import math
import os
import pickle
import subprocess
import sys
import threading
import time
from typing import Any, NamedTuple

from precondor.compiled.jit import Array
from precondor.cost import clock
from precondor.errors import InputError
from precondor.files.read import read_system
from precondor.matrix.canonical import Matrix, as_matrix, times_power_of_two
from precondor_training.labelling.table import Timing
from precondor_training.labelling.timing import likely_order, time_candidate
from precondor_training.sides import PRODUCT, Side, sides_of

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
_PREPARATION_SECONDS, _GRACE_SECONDS, _WATCH_SECONDS = 3600.0, 2.0, 0.5
_RUNS = 4  # a run and its check, and both again if a kernel was compiled meanwhile


class Killed(Exception):
    """The child passed its deadline, or died."""


class Facts(NamedTuple):
    n: int
    nnz: int
    sides: tuple[Side, ...]


class Runner:
    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._file = b"", ""

    def load(self, content: bytes, name: str) -> Facts:
        """Reads a matrix file's bytes."""
        self._file = content, name
        return Facts(*self._call("load", content, name, deadline=_PREPARATION_SECONDS))

    def likely_order(self, side: Side, limit: float) -> list[str]:
        self._revive()
        order: list[str] = self._call("likely_order", side, limit, deadline=_PREPARATION_SECONDS)
        return order

    def time(self, side: Side, candidate: str, limit: float) -> Timing:
        self._revive()
        timing: Timing = self._call("time", side, candidate, limit, deadline=_RUNS * limit + _PREPARATION_SECONDS)
        return timing

    def _revive(self) -> None:
        if self._child is None:
            self.load(*self._file)

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
            with contextlib.suppress(OSError):
                self._child.communicate()
            self._child = None

    def _call(self, *request: Any, deadline: float) -> Any:
        if self._child is None:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | ONE_THREAD,
                start_new_session=True,  # Ctrl-C is for the parent
            )
        child = self._child
        assert child.stdin and child.stdout
        killer = threading.Timer(deadline, child.kill)
        killer.daemon = True
        killer.start()
        try:
            pickle.dump(request, child.stdin)
            child.stdin.flush()
            reply = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            raise Killed from None
        finally:
            killer.cancel()
        if isinstance(reply, InputError):
            raise reply
        return reply


class _Child:
    _deadline = math.inf

    def load(self, content: bytes, name: str) -> tuple[int, int, tuple[Side, ...]]:
        A, stored = read_system(io.BytesIO(content))
        self._matrix = as_matrix(A)
        self._sides = sides_of(self._matrix.csr, stored, name)
        if not self._sides[PRODUCT].any():
            raise InputError("the matrix is all zeros.")
        return self._matrix.n, self._matrix.nnz, tuple(self._sides)

    def _system(self, side: Side) -> tuple[Matrix, Array]:
        b = self._sides[side]
        b = times_power_of_two(b, -math.frexp(abs(b).max())[1])  # so that its norm cannot overflow
        return self._matrix if b.dtype == self._matrix.dtype else self._matrix.as_complex(), b

    def likely_order(self, side: Side, limit: float) -> list[str]:
        return likely_order(*self._system(side), limit)

    def time(self, side: Side, candidate: str, limit: float) -> Timing:
        # A new child costs seconds, so a smaller overrun is cheaper to wait for.
        self._deadline = clock.now() + _RUNS * limit + _GRACE_SECONDS
        try:
            return time_candidate(*self._system(side), candidate, limit)
        finally:
            self._deadline = math.inf

    def keep_watch(self, parent: int) -> None:
        """By the clock that stands still for the compiler, which the parent cannot see."""
        while os.getppid() == parent and clock.now() < self._deadline:
            time.sleep(_WATCH_SECONDS)
        os._exit(0)


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a C library that prints must not garble the replies
    child = _Child()
    threading.Thread(target=child.keep_watch, args=(os.getppid(),), daemon=True).start()
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            action, *arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = getattr(child, action)(*arguments)
            except InputError as error:
                reply = error
            pickle.dump(reply, replies)
            replies.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
