"""Records which kernels typical first solves call. Run it after a kernel's arguments have changed."""

import json
import multiprocessing

import numpy as np

from precondor.api.scipy_direct import splu
from precondor.api.solve import solve
from precondor.compiled import ahead
from precondor.compiled.traces import FILE, SMALL, Job
from precondor.warming.exercises import grid

_SYSTEMS: dict[str, tuple[type, tuple[int, ...], float]] = {
    "plane": (float, (250, 250), 0.0),
    "solid": (float, (30, 30, 30), 0.0),
    "flow": (float, (250, 250), 0.3),
    "strip": (float, (1500, 8), 0.3),
    "complex plane": (complex, (250, 250), 0.0),
    "complex flow": (complex, (250, 250), 0.3),
}
_SOLVES = {
    "plane": ("cholesky", "amg_sa+cg", "amg_sa", "splu"),
    "solid": ("cholesky", "amg_sa+cg", "ilu0+cg", "jacobi+cg"),
    "flow": ("lu_symmetric", "amg_sa", "ilu0+bicgstab", "ilut", "splu"),
    "strip": ("lu_symmetric", "splu"),
    "complex plane": ("cholesky", "splu"),
    "complex flow": ("lu_symmetric", "splu"),
}


def _trace(name: str) -> list[Job]:
    jobs: list[Job] = []
    ahead.before_use = lambda kernel, signature: jobs.append(Job.of(kernel, signature))
    if name == SMALL:
        solve(grid(float, 9, 9), np.ones(81)), solve(grid(complex, 9, 9), np.ones(81))
        return jobs
    system, way = name.split(", ")
    dtype, sides, drift = _SYSTEMS[system]
    A = grid(dtype, *sides, drift=drift)
    b = np.cos(np.arange(A.shape[0]))
    splu(A.tocsc()).solve(b) if way == "splu" else solve(A, b, candidates=[way], model="default", threads=1)
    return jobs


def record() -> None:
    names = [SMALL, *(f"{system}, {way}" for system, ways in _SOLVES.items() for way in ways)]
    with multiprocessing.get_context("spawn").Pool(maxtasksperchild=1) as pool:
        traces = dict(zip(names, pool.map(_trace, names, chunksize=1), strict=True))
    jobs = sorted({job for trace in traces.values() for job in trace})
    kernels = ",\n".join(f'["{name}", {signature}]' for name, signature in jobs)
    orders = ",\n".join(f'"{name}": {json.dumps([jobs.index(job) for job in trace])}' for name, trace in traces.items())
    FILE.write_text(f'{{"traces": {{\n{orders}\n}}, "kernels": [\n{kernels}\n]}}\n')


if __name__ == "__main__":
    record()
