"""Compiles, on the spare cores, the kernels that a first solve is about to need. They come back through the cache.

Numba compiles on one thread, so the helpers are processes. They end when there is nothing left to do, or with us.
"""

import atexit
import contextlib
import json
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from precondor.compiled.cache import writable_folder
from precondor.compiled.traces import Job, likely_after, traces
from precondor.cost.machine import allowed_threads

_MOST_HELPERS = 3  # each takes 250 MB, and a second to start
_IDLE_SECONDS = 5.0
_RECENT = 8  # kernels, from which the kind of solve is told
_thread = threading.local()


class NotCompiled(Exception):
    """Raised in place of a pause, within `without_pausing`."""


def python_command(program: str, *arguments: str) -> dict[str, Any]:
    """Arguments for `subprocess`. The child finds the very modules that we have, and keeps to one thread."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    return {"args": [sys.executable, "-P", "-c", program, *arguments], "env": environment}


def spare_cores() -> int:
    """None inside another program, such as one on PETSc, whose executable is not Python."""
    is_python = Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")
    return min(allowed_threads(None) - 1, _MOST_HELPERS) if is_python and writable_folder() else 0


class _Helpers:
    def __init__(self) -> None:
        self.recent: deque[tuple[Any, Any]] = deque(maxlen=_RECENT)
        self._changed = threading.Condition()
        self._waiting: list[Job] = []
        self._running: set[Job] = set()
        self._begun: set[Job] = set()
        self._processes: list[subprocess.Popen[str]] = []
        self._has_failed = False

    @property
    def is_busy(self) -> bool:
        return bool(self._running or (self._waiting and self._processes))

    def plan(self, jobs: Iterable[Job]) -> None:
        with self._changed:
            self._waiting = [job for job in jobs if job not in self._begun]
            self._changed.notify_all()
            with contextlib.suppress(OSError, RuntimeError):  # no process or thread to be had
                while not self._has_failed and len(self._processes) < min(spare_cores(), len(self._waiting)):
                    self._start()

    def claim(self, job: Job) -> None:
        """If a helper is at it, this thread takes other jobs until that is done."""
        while True:
            with self._changed:
                self._begun.add(job)
                self._waiting = [each for each in self._waiting if each != job]
                self._changed.wait_for(lambda: self._waiting or job not in self._running)
                if job not in self._running:
                    return
                other = self._next()
            _compile(other)

    def stop(self) -> None:
        for process in list(self._processes):
            process.kill()

    def _next(self) -> Job:
        self._begun.add(job := self._waiting.pop(0))
        return job

    def _start(self) -> None:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(**python_command(f"import {__name__} as own; own.serve()"), **pipes, text=True)
        threading.Thread(target=self._feed, args=(process,), daemon=True).start()
        self._processes.append(process)

    def _feed(self, process: "subprocess.Popen[str]") -> None:
        """A helper writes a line whenever it is ready for a job."""
        assert process.stdin and process.stdout
        job, is_alive = None, False
        with contextlib.suppress(OSError), process:
            while is_alive := bool(process.stdout.readline()):
                with self._changed:
                    self._running -= {job}
                    self._changed.notify_all()
                    if not self._changed.wait_for(lambda: self._waiting, _IDLE_SECONDS):
                        process.kill()  # a forked child of ours may hold its stdin open
                        break
                    self._running.add(job := self._next())
                print(json.dumps(job), file=process.stdin, flush=True)
        with self._changed:
            self._running -= {job}
            self._processes.remove(process)
            self._has_failed |= not is_alive
            self._changed.notify_all()


_helpers = _Helpers()
atexit.register(lambda: _helpers.stop())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: globals().update(_helpers=_Helpers()))


def before_use(kernel: Any, signature: Any) -> None:
    """For a kernel that this process is about to load or compile."""
    _helpers.recent.append((kernel, signature))
    if kernel.is_stored(signature):
        return
    job, recent = Job.of(kernel, signature), [Job.of(*each) for each in _helpers.recent]
    if (wanted := getattr(_thread, "wanted", None)) is not None:
        _helpers.plan([job, *(each for name in wanted for each in traces()[name])])
        raise NotCompiled
    if likely := likely_after(job, recent, traces()):
        _helpers.plan(likely)
    _helpers.claim(job)


@contextlib.contextmanager
def without_pausing(names: Iterable[str]) -> Iterator[None]:
    """A missing kernel raises NotCompiled in this thread, and sets the helpers to it and to the named traces."""
    if _helpers.is_busy:
        raise NotCompiled
    _thread.wanted = names
    try:
        yield
    finally:
        _thread.wanted = None


def _compile(job: Job) -> None:
    with contextlib.suppress(Exception):  # the trace is out of date
        kernel, signature = job.resolved()
        if not kernel.is_stored(signature):
            kernel.compile_alone(signature)


def serve() -> None:
    """A helper's main loop."""
    import numba

    numba.njit(lambda: 0)()  # the compiler's own imports, before a job is taken that the caller might wait for
    print(flush=True)
    for line in sys.stdin:
        _compile(Job(*json.loads(line)))
        print(flush=True)
