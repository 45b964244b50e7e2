"""What a new user waits for: whole processes, with an empty cache of kernels and with a full one, on all cores."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import print_header, print_row

_PROGRAM = """
import functools, numpy as np, scipy.sparse as sp, precondor
line = sp.diags_array([-1.0 - {drift}, 2.0, -1.0 + {drift}], offsets=[-1, 0, 1], shape=({side}, {side}))
A = functools.reduce(sp.kronsum, [line] * {dimensions})
solution = precondor.solve(A, np.ones(A.shape[0]))
print(solution.preconditioner, solution.seconds["compile"])
"""
_SYSTEMS = {
    "100 rows": {"side": 10, "dimensions": 2, "drift": 0},
    "diffusion, 60³": {"side": 60, "dimensions": 3, "drift": 0},
    "diffusion, 400²": {"side": 400, "dimensions": 2, "drift": 0},
    "advection, 60³": {"side": 60, "dimensions": 3, "drift": 0.3},
    "advection, 150²": {"side": 150, "dimensions": 2, "drift": 0.05},
}


def _run(cache: str, sizes: dict[str, float], **settings: str) -> tuple[float, str, float]:
    """The seconds of the process, its preconditioner, and the seconds of its pause."""
    began, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache} | settings
    name, pause = subprocess.check_output([sys.executable, "-c", _PROGRAM.format(**sizes)], env=environment).split()
    return time.perf_counter() - began, name.decode(), float(pause)


def main() -> None:
    print_header("system", "solved by", "pause on one core, s", "pause, s", "first process, s", "later ones, s")
    for title, sizes in _SYSTEMS.items():
        with tempfile.TemporaryDirectory() as alone, tempfile.TemporaryDirectory() as cache:
            serial, first = _run(alone, sizes, OMP_NUM_THREADS="1"), _run(cache, sizes)
            print_row(title, first[1], serial[2], first[2], first[0], min(_run(cache, sizes)[0] for _ in range(2)))


if __name__ == "__main__":
    main()
