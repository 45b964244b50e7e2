"""The cores and memory that this process may use. In a container they are less than the machine has."""

import functools
import math
import os
import sys
from pathlib import Path
from typing import NamedTuple

_MOST_BY_DEFAULT = 8  # threads; memory bandwidth runs out first
_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Quota(NamedTuple):
    cores: float
    memory: float  # bytes


def allowed_threads(requested: int | None) -> int:
    """A request overrides the usual environment variables, but not the number of cores."""
    most = cores()
    if requested:
        return min(requested, most)
    settings = (os.environ.get(name, "").partition(",")[0].strip() for name in _VARIABLES)
    return min(_MOST_BY_DEFAULT, most, *(int(each) or most for each in settings if each.isdecimal()))


def cores() -> int:
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Rounded down, since a team waits for its slowest thread, and a quota that is used up halts them all.
    return max(int(min(present, quota().cores)), 1)


def memory() -> float:
    return min(_installed_memory(), quota().memory)


@functools.cache
def _installed_memory() -> float:
    if sys.platform == "win32":
        import psutil

        return float(psutil.virtual_memory().total)
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@functools.cache
def quota(root: Path = Path("/")) -> Quota:
    """The tightest limits of the process's Linux control groups, of either version, and of those above them."""
    cores = memory = math.inf
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        # A container sees its own group at the top, whatever the path says.
        for group in (Path(path), *Path(path).parents):
            folder = Path(root, "sys/fs/cgroup", controllers, *group.parts[1:])
            share = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
            cores = min(cores, share[0] / share[1] if len(share) == 2 else math.inf)
            memory = min([memory, *_numbers(folder, "memory.max", "memory.limit_in_bytes")])
    return Quota(cores, memory)


def _numbers(folder: Path, *names: str) -> list[int]:
    """No limit is written as "max" or -1, and is left out."""
    return [int(word) for name in names for word in _text(folder / name).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
