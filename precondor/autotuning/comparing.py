"""Whether two versions of a function have left the same behind."""

import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp


def difference(expected: Any, found: Any) -> str:
    """Empty if there is none. Floating-point arrays must agree to half of their digits, beside their largest entry."""
    ours, theirs = dict(_leaves(expected, "", set())), dict(_leaves(found, "", set()))
    if odd := ours.keys() ^ theirs.keys():
        return f"only one of them has {min(odd)}"
    return next((f"{where} {how}" for where in ours if (how := _between(ours[where], theirs[where]))), "")


def _leaves(value: Any, where: str, above: set[int]) -> Iterator[tuple[str, Any]]:
    if id(value) in above:
        return
    parts: Mapping[str, Any] = {}
    if sp.issparse(value):
        yield where, sp.csr_array(value)
    elif hasattr(value, "detach"):
        yield where, np.asarray(value.detach().cpu().to_dense())
    elif hasattr(value, "__array__") or isinstance(value, numbers.Number):
        yield where, np.asarray(value)
    elif isinstance(value, str | bytes | bytearray | set | frozenset | None):
        yield where, value
    elif isinstance(value, Mapping):
        parts = {f"[{name!r}]" if where else name: each for name, each in value.items()}
    elif isinstance(value, list | tuple) and value and all(isinstance(each, numbers.Number) for each in value):
        yield where, np.asarray(value)
    elif isinstance(value, list | tuple):
        parts = {f"[{k}]": each for k, each in enumerate(value)}
    elif not callable(value):
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
        parts = {f".{name}": getattr(value, name, None) for name in names}
    for step, each in parts.items():
        yield from _leaves(each, where + step, above | {id(value)})


def _between(expected: Any, found: Any) -> str:
    if type(expected) is not type(found) or getattr(expected, "shape", ()) != getattr(found, "shape", ()):
        return "has another type or shape"
    if sp.issparse(expected):
        return _too_far(expected.data, (expected - found).data, expected.dtype)
    if not (isinstance(expected, np.ndarray) and expected.dtype.kind in "fc" and found.dtype.kind in "iufc"):
        return "" if np.array_equal(expected, found) else "differs"
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], found[~finite], equal_nan=True):
        return "differs in what is not finite"
    return _too_far(expected[finite], expected[finite] - found[finite], expected.dtype)


def _too_far(expected: Any, gaps: Any, dtype: Any) -> str:
    gap, size = (float(np.abs(each).max(initial=0)) for each in (gaps, expected))
    tolerance = math.sqrt(np.finfo(dtype).eps) if dtype.kind in "fc" else 0.0
    return "" if gap <= tolerance * size else f"is off by {gap:.2g}, where the largest entry is {size:.2g}"
