"""The systems that every way in must get right, and what right means."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from benchmarks.trust import traps

_BUILDERS = {
    "no ground, 7 digits": lambda random: traps.ungrounded(random, 30, 2, 7),
    "no ground, 12 digits": lambda random: traps.ungrounded(random, 14, 3, 12),
    "two rows of tenths": lambda _: traps.Trap(sp.csr_array([[0.7, 0.2], [2.1, 0.6]]), np.array([0.0, 1]), None),
    "five rows of tenths": lambda random: traps.tenths(random, 5),
    "one leak": lambda random: traps.leaking(random, leak=1e-4),
    "island of two": lambda _: traps.island(18),
    "island of a thousand": lambda _: traps.island(18, side=10, shift=0.0),
    "slow pair": lambda _: traps.slow_pair(86, 18),
    "slow pair, joined": lambda _: traps.slow_pair(140, 18, coupling=1e-7),
    "jump": lambda random: traps.jump(random, 18),
    "layers": lambda _: traps.layers(18),
    "faint chain": lambda _: traps.faint_chain(18),
    "point source": lambda _: traps.point_source(),
}
NAMES = list(_BUILDERS)


class Result(NamedTuple):
    """`status` is None from a way in that has none."""

    x: np.ndarray | None
    is_solved: bool
    status: str | None = None


@functools.cache
def trap(name):
    return _BUILDERS[name](np.random.default_rng(0))


def assert_right(name, result, error=1e-3):
    system = trap(name)
    assert result.is_solved == (system.x is not None), name
    if system.x is None:
        assert result.status in (None, "inconsistent") or (result.status == "stagnation" and "tenths" in name), name
    else:
        assert result.status in (None, "converged", "rounding_limit"), name
        assert system.error(result.x) <= error, name
