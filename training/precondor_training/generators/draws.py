"""Random choices and small constructions that the generators share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array

Random = np.random.Generator
Item = TypeVar("Item")


class System(NamedTuple):
    A: Any
    b: Array | None = None


def pick(random: Random, items: Sequence[Item]) -> Item:
    return items[int(random.integers(len(items)))]


def decades(random: Random, low: float, high: float) -> float:
    return float(10 ** random.uniform(low, high))


def spread(random: Random, size: Any, width: float) -> Array:
    """Positive numbers whose logarithms span about `width` decades."""
    values: Array = 10 ** (width * random.uniform(-0.5, 0.5, size))
    return values


def signs(random: Random, size: Any) -> Array:
    return np.asarray(random.choice([-1.0, 1.0], size))


def entries(values: Any, rows: Array, columns: Array, height: int, width: int | None = None) -> Any:
    shape = height, height if width is None else width
    return sp.coo_array((np.broadcast_to(values, rows.shape), (rows, columns)), shape=shape).tocsr()


def diagonal(values: Array) -> Any:
    return sp.diags_array(np.asarray(values) * 1.0, format="csr")


def laplacian_of(weights: Any) -> Any:
    return diagonal(weights.sum(axis=1)) - weights


def nearby(random: Random, origin: Array, n: int, reach: float, far: float = 0.0) -> Array:
    """For each origin another index, mostly within `reach`, and anywhere with probability `far`."""
    close = origin + np.rint(random.laplace(0, reach, len(origin))).astype(int)
    return np.where(random.random(len(origin)) < far, random.integers(n, size=len(origin)), np.abs(close) % n)


def bordered(core: Any, constraints: Any, corner: Any = None) -> Any:
    return sp.block_array([[core, constraints.T], [constraints, corner]], format="csr")
