"""Which unknowns of a singular system float, for the page's picture."""

from typing import NamedTuple

import numpy as np

from precondor.core.solution import Solution
from precondor_service.verdicts import is_singular, numbered

_VISIBLE = 1e-3  # of a null vector's largest entry, as in the solver's message
_MOST_STRIPES = 512
_UNKNOWN = "The solver did not find out which unknowns float, that is, which ones the equations leave free."


class Floating(NamedTuple):
    """Each of `bands` is the start and the end of a run of unknowns, as shares of all."""

    words: str
    bands: list[tuple[float, float]]


def floating(solution: Solution) -> Floating | None:
    """None unless A is known to be singular."""
    columns = solution.columns or [solution]
    if not any(map(is_singular, columns)):
        return None
    # The null space only grows from one column of b to the next.
    found = [each.null_space for each in columns if each.null_space is not None]
    if not found:
        return Floating(_UNKNOWN, [])
    n = len(solution.x)
    floats = np.zeros(n, bool)
    for sizes in map(np.abs, found[-1].T):
        floats |= sizes > _VISIBLE * sizes.max()
    stripes = np.zeros(min(n, _MOST_STRIPES), bool)
    stripes[np.flatnonzero(floats) * len(stripes) // n] = True
    edges = np.flatnonzero(np.diff(stripes, prepend=False, append=False)) / len(stripes)
    verb = "floats: it can change" if floats.sum() == 1 else "float: they can change together"
    words = f"{numbered('unknown', floats).capitalize()} {verb} without changing Ax. There may be more."
    return Floating(words, [(start, end) for start, end in edges.reshape(-1, 2).tolist()])
