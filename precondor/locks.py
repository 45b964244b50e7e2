"""A lock that a forked child can take, though another thread of its parent held it."""

import os
import threading
import weakref


class Lock:
    """Re-entrant. In such a child `was_interrupted` is set, since what it guards may have been left half changed."""

    def __init__(self) -> None:
        self._lock, self.was_interrupted = threading.RLock(), False
        _LOCKS.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _after_fork(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock, self.was_interrupted = threading.RLock(), True


_LOCKS: weakref.WeakSet[Lock] = weakref.WeakSet()


def _renew_all() -> None:
    for lock in list(_LOCKS):
        lock._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)
