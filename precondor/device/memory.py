"""Turns a full device into the end of one attempt, so that the host can take over."""

import contextlib
from collections.abc import Iterator

import torch

from precondor.errors import Halt, Status

# cuBLAS, cuSPARSE and the driver allocate beside PyTorch's allocator, and fail with a plain RuntimeError.
_SIGNS_OF_A_FULL_DEVICE = ("ALLOC_FAILED", "out of memory")


@contextlib.contextmanager
def allocating() -> Iterator[None]:
    """Also leaves inference mode, whose tensors could not be written to by a later solve outside it."""
    try:
        with torch.inference_mode(False):
            yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in _SIGNS_OF_A_FULL_DEVICE):
            raise Halt(Status.MEMORY_LIMIT, "the device ran out of memory") from None
        raise
