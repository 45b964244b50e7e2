"""Fits a right-hand side to its matrix."""

from dataclasses import replace
from typing import Any

from precondor.compiled.jit import Array
from precondor.errors import InputError, TooLargeError
from precondor.files.request import CHOICES, FileLimits, Request
from precondor.files.stored import Stored


class SecondMatrixError(InputError):
    """A file that is named like a right-hand side holds a matrix of A's size."""


def misfit(shape: tuple[int, ...], n: int, remark: str = "") -> InputError:
    return InputError(f"the right-hand side is {shape[0]:,} x {shape[1]:,}, but the matrix has {n:,} rows.{remark}")


def rhs_request(request: Request, stored: Stored) -> Request:
    limits, hints = replace(request.limits, dense_entries=request.limits.rhs_entries), request.hints
    layout = hints.rhs_layout or (hints.layout if hints.layout in CHOICES["rhs_layout"] else None)
    return Request(
        limits, replace(hints, name=None, symmetry=None, layout=layout), True, stored.A.shape[0], stored.labels
    )


def dense_rhs(b: Any, n: int, limits: FileLimits) -> Array:
    """Right-hand sides that were read as a sparse matrix, as (n,) or (n, k)."""
    if b.shape[0] != n and b.shape != (1, n):
        raise misfit(b.shape, n)
    if b.shape[0] * b.shape[1] > limits.rhs_entries:
        raise TooLargeError(f"the right-hand sides hold more than {limits.rhs_entries:,} numbers.")
    dense: Array = b.toarray()
    return dense.ravel() if dense.size == n else dense
