"""Small dense blocks. A size reaches a kernel as the length of a `Side`.

A tuple's length is part of its type, so each size compiles a kernel of its own, with the loops unrolled. An array's
is not, so one slower kernel serves all the rarer sizes, and the number of kernels is finite.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.core import cgutils

from precondor.compiled.jit import Array, intrinsic, kernel

Side: TypeAlias = tuple[int, ...] | Array


def side(size: int, unrolled: bool = True) -> Side:
    return (0,) * size if unrolled else np.zeros(size, np.uint8)


@intrinsic
def on_stack(typing: Any, like: Any, size: Any) -> Any:
    """A pointer to len(size) entries of `like`'s type, which the compiler may keep in registers. Not in a loop."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        entry = context.get_data_type(like.dtype)
        if isinstance(size, types.Array):
            return builder.alloca(entry, context.make_array(size)(context, builder, values[1]).nitems)
        return cgutils.alloca_once(builder, entry, size=len(size))

    return types.CPointer(like.dtype)(like, size), generate


@kernel
def invert(block: Array, scratch: Array, size: int) -> bool:
    """Gauss-Jordan elimination with partial pivoting, in place. False if the block is singular."""
    for k in range(size * size):
        scratch[k], block[k] = block[k], k // size == k % size
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            if abs(scratch[i * size + k]) > abs(scratch[best * size + k]):
                best = i
        if not abs(scratch[best * size + k]) > 0:
            return False
        inverse = 1 / scratch[best * size + k]
        for part in (scratch, block):
            for j in range(size):
                swapped = part[best * size + j] * inverse
                part[best * size + j] = part[k * size + j]
                part[k * size + j] = swapped
        for i in range(size):
            factor = scratch[i * size + k] if i != k else scratch.dtype.type(0)
            for j in range(size):
                scratch[i * size + j] -= factor * scratch[k * size + j]
                block[i * size + j] -= factor * block[k * size + j]
    return True
