"""Small dense blocks. A size reaches a kernel as the length of a tuple, so that loops over it are unrolled."""

from typing import Any

from numba import types
from numba.core import cgutils

from precondor.compiled.jit import Array, intrinsic, kernel


@intrinsic
def on_stack(typing: Any, like: Any, size: Any) -> Any:
    """A pointer to len(size) entries of `like`'s type, which the compiler may keep in registers."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(like.dtype), size=len(size))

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
