"""Systems with their references, built once and kept in benchmarks/.cache/trust."""

import functools
import hashlib
import inspect
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .reference import Reference, reference
from .systems import System

CACHE = Path(__file__).parent.parent / ".cache" / "trust"
MOST_UNCERTAINTY = 1e-10


class Case(NamedTuple):
    kind: str
    seed: int  # the number of the draw
    system: System
    reference: Reference


def cases(kinds: Mapping[str, Callable[[np.random.Generator], System]], draws: int = 20) -> Iterator[Case]:
    """`draws` cases of each kind. A draw gives way to the next only if its solution cannot be established."""
    for kind, build in kinds.items():
        seed = found = 0
        while found < draws:
            if seed - found > draws + 10:
                raise RuntimeError(f"Most draws of {kind} are too ill-conditioned to have a reference")
            rng = np.random.default_rng([zlib.crc32(kind.encode()), seed])
            if case := _case(kind, seed, build, rng):
                found += 1
                yield case
            seed += 1


def reported_cases(table: Mapping[str, Callable[[], System]]) -> Iterator[Case]:
    for name, build in table.items():
        if not (case := _case(name, 0, build)):
            raise RuntimeError(f"{name} is too ill-conditioned to have a reference")
        yield case


def _case(kind: str, seed: int, build: Callable[..., System], *arguments: Any) -> Case | None:
    path = CACHE / f"{kind}-{seed}-{_fingerprint(build)}.npz"
    if not path.exists():
        _save(path, build(*arguments))
    with np.load(path) as saved:
        if "x" not in saved or not saved["uncertainty"] <= MOST_UNCERTAINTY:
            return None
        b = saved["b"]
        A = sp.csr_array((saved["data"], saved["indices"], saved["indptr"]), shape=(len(b), len(b)))
        return Case(kind, seed, System(A, b), Reference(saved["x"], float(saved["uncertainty"]), saved["lu_x"]))


def _save(path: Path, system: System) -> None:
    A, b = system
    found = reference(A, b)
    CACHE.mkdir(parents=True, exist_ok=True)
    # Neither an interrupted run nor a concurrent one may meet half a file.
    unfinished = path.with_suffix(f".{os.getpid()}.npz")
    np.savez(unfinished, data=A.data, indices=A.indices, indptr=A.indptr, b=b, **(found._asdict() if found else {}))
    unfinished.replace(path)


@functools.cache
def _fingerprint(build: Callable[..., System]) -> str:
    """A hash of the modules that decide a case: its generator's, the shared builders' and the reference's."""
    sources = (Path(inspect.getfile(member)).read_bytes() for member in (build, System, Reference))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
