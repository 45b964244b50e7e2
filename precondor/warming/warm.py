"""Runs the exercises in processes of their own, since numba compiles on one thread."""

import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor, as_completed

from precondor import display
from precondor.compiled.ahead import python_command
from precondor.compiled.cache import writable_folder
from precondor.cost import machine
from precondor.errors import InputError
from precondor.warming.exercises import EXERCISES

_WORKER_BYTES = 6e8
_BAR_WIDTH = 30
_PROGRAM = "import sys; from precondor.warming.exercises import run; run(sys.argv[1])"


def warm(*, progress: bool = True) -> None:
    """Compiles every kernel into the cache, on all cores, so that no later solve pauses for that.

    It is needed once for each installation, which may then be copied. `progress` shows a bar on stderr.
    """
    if writable_folder() is None:
        raise InputError("There is nowhere to keep the kernels. Set NUMBA_CACHE_DIR to a writable folder.")
    done = 0

    def bar() -> str:
        filled = _BAR_WIDTH * done // len(EXERCISES)
        return f"compiling [{'#' * filled:{_BAR_WIDTH}}] {done} of {len(EXERCISES)}"

    workers = max(min(machine.cores(), int(machine.memory() / _WORKER_BYTES)), 1)
    with display.progress_line(bar) if progress else contextlib.nullcontext(), ThreadPoolExecutor(workers) as pool:
        try:
            for finished in as_completed([pool.submit(_in_a_process, name) for name in EXERCISES]):
                finished.result()
                done += 1
        finally:
            pool.shutdown(cancel_futures=True)


def _in_a_process(name: str) -> None:
    child = subprocess.run(**python_command(_PROGRAM, name), capture_output=True)
    if child.returncode:
        raise RuntimeError(f"Compiling for {name} failed:\n{child.stderr.decode(errors='replace')}")
