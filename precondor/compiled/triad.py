"""The STREAM triad a = s·b + c (McCalpin, 1995): how fast memory can feed a loop."""

import timeit

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.compiled.team import Team, share, span


def triad_seconds(points: int, threads: int) -> float:
    """The best of several sweeps."""
    a, b, c = np.ones(points), np.ones(points + 72)[72:], np.ones(points + 200)[200:]
    team = Team(threads)
    with team.at_work():
        return min(timeit.repeat(lambda: _triad(team.board, a, b, c), number=1, repeat=8))


@kernel
def _triad_part(a: Array, b: Array, c: Array, part: int, parts: int) -> None:
    mine = span(len(a), part, parts)
    a, b, c = a[mine], b[mine], c[mine]
    for i in range(len(a)):
        a[i] = 3.0 * b[i] + c[i]


@kernel
def _triad(board: Array, a: Array, b: Array, c: Array) -> None:
    share(board, _triad_part, (a, b, c))
