"""Tells the user why a first solve pauses."""

import functools
from collections.abc import Callable
from typing import Any

from precondor import display
from precondor.compiled.cache import writable_folder
from precondor.cost.logbook import LOGGER

_PAUSE = "Precondor is compiling kernels, which takes some seconds. "
_KEPT = "They are kept for later runs, and `precondor warm` compiles all of them now."
_LOST = "Set NUMBA_CACHE_DIR to a writable folder to keep them for later runs."


def compiling(function: Callable[..., Any]) -> None:
    _announce()
    LOGGER.debug("Compiling %s.%s.", function.__module__, function.__name__)


@functools.cache
def _announce() -> None:
    line = _PAUSE + (_KEPT if writable_folder() else _LOST)
    if display.is_watched():
        display.tell(line)
    else:
        LOGGER.info(line)
