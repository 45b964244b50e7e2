"""Projects the steps that an iteration still needs, from its residuals so far."""

import math

_LEAST_STEPS = 5
_RESTART_SHARE = 0.25  # of its earlier steps, for which a method that starts afresh may stand still
_MOST_GAIN = 1e-20  # no target is taken to lie further below the start


class Pace:
    """Goes by the running minimum of `estimates`, since CG's residual may rise for a while."""

    def __init__(self, first: float, earlier_steps: int = 0) -> None:
        """`earlier_steps` were taken in another norm."""
        self.estimates, self._least = [first], [first]
        self._least_steps = max(_LEAST_STEPS, _RESTART_SHARE * earlier_steps)

    def steps_needed(self, target: float) -> float | None:
        """At the rate of the later half of the steps. None while it is too early to say."""
        least, steps = self._least, len(self.estimates) - 1
        for estimate in self.estimates[len(least) :]:
            least.append(min(least[-1], estimate))
        if steps < self._least_steps or not least[-1] > (target := max(target, _MOST_GAIN * least[0])):
            return None
        gained = math.log(least[steps // 2] / least[-1])
        return steps / 2 * math.log(least[-1] / target) / gained if gained > 0 else math.inf
