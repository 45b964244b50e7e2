"""What the bindings share."""

import ctypes
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from precondor.compiled.jit import Array

Substitution = Callable[[Array], Array]  # from b to x


class Refactorable(NamedTuple):
    solve: Substitution
    refactor: Callable[[Array], None]  # takes new values for the same pattern, and keeps the analysis


class RefusedError(Exception):
    """The solver reported that it cannot factorise this matrix."""


@functools.cache
def library(name: str) -> ctypes.CDLL:
    """From the environment's own folder, where conda-forge's packages and MKL's wheel put theirs."""
    found = sorted(Path(sys.prefix, "lib").glob(f"lib{name}.so*"))
    if not found:
        raise FileNotFoundError(f"There is no lib{name} in {sys.prefix}. Run `make applications-environment`.")
    return ctypes.CDLL(str(found[0]))


def address(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)
