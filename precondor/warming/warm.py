"""Runs the exercises in processes of their own, since numba compiles on one thread."""

import contextlib
import functools
import itertools
import subprocess

from precondor.compiled.ahead import python_command
from precondor.compiled.cache import writable_folder
from precondor.compiled.pool import together
from precondor.cost import machine
from precondor.errors import InputError
from precondor.progress import share_done
from precondor.warming.exercises import EXERCISES

_WORKER_BYTES = 6e8
_PROGRAM = "import sys; from precondor.warming.exercises import run; run(sys.argv[1])"


def warm(*, progress: bool = True) -> None:
    """Compiles every kernel into the cache, on all cores, so that no later solve pauses for that.

    It is needed once for each installation, which may then be copied. `progress` shows a bar on stderr.
    """
    if writable_folder() is None:
        raise InputError("There is nowhere to keep the kernels. Set NUMBA_CACHE_DIR to a writable folder.")
    done, workers = itertools.count(1), max(min(machine.cores(), int(machine.memory() / _WORKER_BYTES)), 1)
    with share_done("compiling") if progress else contextlib.nullcontext(lambda _: None) as show:

        def exercise(name: str) -> None:
            child = subprocess.run(**python_command(_PROGRAM, name), capture_output=True)
            if child.returncode:
                raise RuntimeError(f"Compiling for {name} failed:\n{child.stderr.decode(errors='replace')}")
            show(next(done) / len(EXERCISES))

        together([functools.partial(exercise, name) for name in EXERCISES], workers)
