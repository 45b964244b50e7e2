"""How times scatter: a little either way, and now and then far upwards, when other work gets in the way."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array

_USUAL_JITTER, _USUAL_EXCESS, _PRIOR_REPEATS, _LEAST_JITTER = 0.03, 0.12, 3, 0.01
_QUIET = 2.0  # jitters above a setting's least time
_DISTURBED_AGAIN = 0.3  # the chance that one more run is disturbed too
_GAP_QUANTILE, _GAP_IN_JITTERS = 0.4, 0.74  # of the difference between two normal draws


class Noise(NamedTuple):
    """In log time: the jitter's standard deviation, and the root mean square of a run's excess over the least."""

    jitter: float
    excess: float

    def level(self, logs: Array) -> float:
        """The mean of the runs that seem undisturbed."""
        return float(logs[logs <= logs.min() + _QUIET * self.jitter].mean())

    def variance(self, repeats: Any) -> Any:
        """Of that level, which is far off only if every run was disturbed."""
        return self.jitter**2 / repeats + self.excess**2 * _DISTURBED_AGAIN ** (repeats - 1)


def noise_of(logs: Sequence[Array]) -> Noise:
    """From the settings that were measured more than once."""
    gaps = [gap for each in logs for gap in np.abs(np.diff(each))]
    seen = float(np.quantile(gaps, _GAP_QUANTILE)) / _GAP_IN_JITTERS if gaps else 0.0
    jitter = (len(gaps) * seen + _PRIOR_REPEATS * _USUAL_JITTER) / (len(gaps) + _PRIOR_REPEATS)
    squares = sum(float(((each - each.min()).clip(max=1) ** 2).sum()) for each in logs if len(each) > 1)
    excess = math.sqrt((squares / 2 + _PRIOR_REPEATS * _USUAL_EXCESS**2) / (len(gaps) + _PRIOR_REPEATS))
    return Noise(max(jitter, _LEAST_JITTER), excess)


def undisturbed(seconds: Any) -> float:
    """The lower quartile."""
    return float(np.quantile(seconds, 0.25, method="lower"))
