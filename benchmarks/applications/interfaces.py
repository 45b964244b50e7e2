"""The Schur complement on an interface of about 1,000 unknowns, beside MUMPS's. The analysis counts for both."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order

import precondor
from benchmarks.applications import catalogue
from benchmarks.applications.solvers import mumps
from benchmarks.applications.survey import Run
from benchmarks.harness import SPEED_COLUMNS, best_times, print_header, print_row, speed_summary
from benchmarks.large_systems import laplacian
from precondor.compiled.jit import Array

_KEPT = 1000
_SYSTEMS = {
    "sheet2d_p1": mumps.DEFINITE,
    "block3d_p1": mumps.DEFINITE,
    "scattering2d": mumps.SYMMETRIC,
    "glazing2d": mumps.UNSYMMETRIC,
}


def _cases() -> Iterator[tuple[str, Any, Array, int]]:
    yield "a face of a 32³ grid", sp.csr_array(laplacian(32, 3)), np.arange(32 * 32), mumps.DEFINITE
    border = np.flatnonzero(np.pad(np.zeros((249, 249)), 1, constant_values=1))
    yield "the border of a 251² grid", sp.csr_array(laplacian(251, 2)), border, mumps.DEFINITE
    for entry in catalogue.ENTRIES:
        if entry.name in _SYSTEMS:
            A = catalogue.load(entry).A
            start = int(np.diff(A.indptr).argmax())
            reached = breadth_first_order(abs(A), start, directed=False, return_predecessors=False)
            yield f"a cut through {entry.name}", A, reached[len(reached) // 2 :][:_KEPT], _SYSTEMS[entry.name]


def schur_complements(run: Run) -> None:
    print_header("Schur complement on", "unknowns", "kept", "MUMPS, s", "ours, s", "speed", "results differ by")
    speeds = []
    for name, A, keep, symmetry in _cases():
        works = [functools.partial(precondor.schur_complement, A, keep, threads=run.threads)]
        works += [
            functools.partial(mumps.schur_complement, A, symmetry, each, keep) for each in (mumps.AMF, mumps.METIS)
        ]
        own, other = works[0](), works[1]()
        ours, *theirs = best_times(*works)
        speeds.append(min(theirs) / ours)
        gap = np.abs(np.tril(own - other)).max() / np.abs(own).max()
        print_row(name, f"{A.shape[0]:,}", len(keep), min(theirs), ours, speeds[-1], gap)
    print_header("speed over MUMPS", *SPEED_COLUMNS)
    print_row("all", *speed_summary(speeds))
