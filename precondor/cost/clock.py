"""The clock for time limits. It stands still while any thread of the process compiles or loads a kernel."""

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple


class _Setting(NamedTuple):
    """Replaced whole, so that a reader needs no lock."""

    lost: float
    stopped_at: float | None


_setting = _Setting(0.0, None)


def now() -> float:
    lost, stopped_at = _setting
    return (time.perf_counter() if stopped_at is None else stopped_at) - lost


def lost() -> float:
    """The seconds for which it has stood still."""
    return _setting.lost


def is_stopped() -> bool:
    return _setting.stopped_at is not None


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """For one thread at a time: the one that holds the compiler's lock."""
    global _setting
    before, began = _setting.lost, time.perf_counter()
    try:
        _setting = _Setting(before, began)
        yield
    finally:
        _setting = _Setting(before + time.perf_counter() - began, None)
