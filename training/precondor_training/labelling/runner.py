"""A child process that does the timing, so that a run which overruns or crashes can be killed.

Dask's workers are daemons, which `multiprocessing` forbids to have children; hence `subprocess`.
"""

import contextlib
import functools
import io
import os
import pickle
import subprocess
import sys
import threading
import time
from typing import Any

from precondor.errors import InputError
from precondor.matrix.canonical import as_matrix
from precondor.matrix.files import read_matrix
from precondor.preconditioners import candidates
from precondor_training.labelling.table import Timing
from precondor_training.labelling.timing import likely_order, standard_rhs, time_candidate, warm_up

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
_PREPARATION_SECONDS = 3600.0


class Killed(Exception):
    """The child passed its deadline, or died."""


class Runner:
    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._content = b""

    def load(self, content: bytes) -> tuple[int, int, list[str]]:
        """Reads a matrix file's bytes. Returns n, nnz, and the candidates that apply, the likely winner first."""
        self._content = content
        n, nnz, ranking = self._call("load", content, deadline=_PREPARATION_SECONDS)
        return n, nnz, ranking

    def time(self, candidate: str, limit: float) -> Timing:
        if self._child is None:
            self.load(self._content)
        self._call("warm_up", candidate, deadline=_PREPARATION_SECONDS)
        # A new child costs about a second, so a smaller overrun is cheaper to wait for.
        timing: Timing = self._call("time", candidate, limit, deadline=limit + 1.0)
        return timing

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
            with contextlib.suppress(OSError):
                self._child.communicate()
            self._child = None

    def _call(self, *request: Any, deadline: float) -> Any:
        if self._child is None:
            self._child = subprocess.Popen(
                [sys.executable, "-m", __name__],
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
    def load(self, content: bytes) -> tuple[int, int, list[str]]:
        self.matrix = as_matrix(read_matrix(io.BytesIO(content)))
        self.b = standard_rhs(self.matrix.csr)
        if not self.b.any():
            raise InputError("the matrix is all zeros.")
        return self.matrix.n, self.matrix.nnz, likely_order(self.matrix, self.b)

    def warm_up(self, candidate: str) -> None:
        _warm_up_once(candidate, self.matrix.dtype, self.matrix.traits.block_size if "block" in candidate else 1)
        if candidates.candidate(candidate).preconditioner.compiles_by_matrix:
            time_candidate(self.matrix, self.b, candidate, _PREPARATION_SECONDS / 2, steps=1)

    def time(self, candidate: str, limit: float) -> Timing:
        return time_candidate(self.matrix, self.b, candidate, limit)


_warm_up_once = functools.cache(warm_up)


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(0)


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a C library that prints must not garble the replies
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    child = _Child()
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
