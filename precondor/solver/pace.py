"""Projects the steps that an iteration still needs, from its residuals so far."""

import math

_LEAST_STEPS = 5
_MOST_GAIN = 1e-20  # no target is taken to lie further below the start


class Pace:
    """Keeps the running minimum of a growing list of residuals, since CG's may rise for a while."""

    def __init__(self) -> None:
        self._seen: list[float] | None = None
        self._least: list[float] = []

    def steps_needed(self, estimates: list[float], target: float) -> float | None:
        """At the rate of the later half of the steps. None while it is too early to say."""
        if estimates is not self._seen:
            self._seen, self._least = estimates, estimates[:1]
        least, steps = self._least, len(estimates) - 1
        for estimate in estimates[len(least) :]:
            least.append(min(least[-1], estimate))
        if steps < _LEAST_STEPS or not least[-1] > (target := max(target, _MOST_GAIN * least[0])):
            return None
        gained = math.log(least[steps // 2] / least[-1])
        return steps / 2 * math.log(least[-1] / target) / gained if gained > 0 else math.inf
