"""The kernels that typical first solves call, in order, so that those to come can be foreseen.

`python -m precondor.warming.tracing` records them. One that is out of date only costs time.
"""

import functools
import importlib
import json
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types
from numba.np.numpy_support import as_dtype

FILE = Path(__file__).with_name("traces.json")
SMALL = "small"  # the trace whose kernels every solve begins with, and which therefore foretell nothing
_LIKELY = 0.5  # of the traces that fit


class Job(NamedTuple):
    """A kernel's name and signature, as JSON."""

    name: str
    signature: str

    @classmethod
    def of(cls, kernel: Any, signature: Iterable[Any]) -> "Job":
        return cls(_name_of(kernel.py_func), json.dumps([_encoded(each) for each in signature]))

    def resolved(self) -> tuple[Any, tuple[Any, ...]]:
        return _named(self.name), tuple(map(_decoded, json.loads(self.signature)))


@functools.cache
def traces() -> dict[str, list[Job]]:
    stored = json.loads(FILE.read_bytes())
    jobs = [Job(name, json.dumps(signature)) for name, signature in stored["kernels"]]
    return {name: [jobs[k] for k in trace] for name, trace in stored["traces"].items()}


def likely_after(job: Job, recent: Collection[Job], known: dict[str, list[Job]]) -> list[Job]:
    """The likeliest first, and of those the last to be needed, since the solve itself works from the front."""
    if job in known[SMALL]:
        return []
    overlaps = {name: len(set(recent).intersection(trace)) for name, trace in known.items() if job in trace}
    fitting = [known[name] for name, overlap in overlaps.items() if overlap == max(overlaps.values())]
    votes = Counter(each for trace in fitting for each in reversed(trace[trace.index(job) + 1 :]))
    return [each for each, count in votes.most_common() if count >= _LIKELY * len(fitting)]


def _name_of(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__name__}"


def _named(name: str) -> Any:
    module, _, own = name.partition(":")
    return getattr(importlib.import_module(module), own)


def _encoded(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        record = _name_of(kind.instance_class) if isinstance(kind, types.BaseNamedTuple) else ""
        return {record: [_encoded(each) for each in kind]}
    if isinstance(kind, types.Array):
        entry = as_dtype(kind.dtype)
        return [entry.descr if entry.names else entry.name, entry.isalignedstruct, kind.ndim, kind.layout]
    return str(kind)


def _decoded(code: Any) -> Any:
    if isinstance(code, dict):
        ((record, parts),) = code.items()
        return types.BaseTuple.from_types([_decoded(each) for each in parts], _named(record) if record else None)
    if isinstance(code, list):
        entry, is_aligned, *shape = code
        fields = entry if isinstance(entry, str) else [tuple(field) for field in entry if field[0]]
        return types.Array(from_dtype(np.dtype(fields, align=is_aligned)), *shape)
    return from_dtype(np.dtype(code))
