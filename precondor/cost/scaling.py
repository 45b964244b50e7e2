"""How the cost of an iteration follows the tolerance and the threads. Forecasts are for 1e-8 on one thread."""

import math

_FORECAST_DIGITS, _MOST_DIGITS = 8, 16
# An iteration is bound by memory: a second thread gives half as much as the first, and soon more give nothing.
_THREAD_GAIN, _MOST_GAIN = 0.5, 4.0
_DENSE_THREAD_GAIN = 0.7


def tolerance_factor(rtol: float) -> float:
    """Each digit costs about the same."""
    digits = -math.log10(rtol) if rtol > 0 else _MOST_DIGITS
    return min(max(digits, 1), _MOST_DIGITS) / _FORECAST_DIGITS


def factorisation_speed(threads: int) -> float:
    return 1 + _DENSE_THREAD_GAIN * (threads - 1)


def team_speed(threads: int) -> float:
    return min(1 + _THREAD_GAIN * (threads - 1), _MOST_GAIN)
