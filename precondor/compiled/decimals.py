"""Decimal numbers to the nearest double, inside a kernel.

SciPy's converter is exact too, but handing it checked text made reading a file a third slower. Here the digits and the
power of ten are multiplied in twice the precision. The rare number whose rounding that leaves open goes to Python.
"""

import functools
import math
import re
from fractions import Fraction

import numpy as np

from precondor.compiled.jit import Array, signed, sparse_kernel, strict_kernel, unsigned

_PLUS, _MINUS, _POINT, _ZERO, _E, _D = b"+-.0ed"
_LOWER_CASE = 0x20
_WIDEST_POWER = 280  # so that no part of a product overflows or is denormal
_ROOM_FOR_A_DIGIT = 10**18
_PRODUCT_ERROR, _DROPPED_DIGITS_ERROR = 1e-30, 1.1e-18
_SPLITTER = 2.0**27 + 1
_NUMBER = re.compile(rb"([+-]?[\d.]+)[edED]?([+-]?\d+)?")


@functools.cache
def powers_of_ten() -> Array:
    """Each as two doubles whose sum it is."""
    exact = [Fraction(10) ** power for power in range(-_WIDEST_POWER, _WIDEST_POWER + 1)]
    return np.array([(float(each), float(each - Fraction(float(each)))) for each in exact])


def read_slowly(text: bytes, at: int) -> float:
    """For a number that `read_number` left open."""
    found = _NUMBER.match(text, at)
    assert found
    return float(b"%se%s" % (found[1], found[2] or b"0"))


@sparse_kernel
def digit_at(text: Array, at: int) -> int:
    """Above 9 for any other character."""
    return unsigned(text[unsigned(at)]) - unsigned(_ZERO)


@sparse_kernel
def read_number(text: Array, at: int, powers: Array) -> tuple[int, float]:
    """The place after the number, or -1 if there is none; and its value, or NaN if that is left open."""
    sign = text[unsigned(at)]
    first = at + ((sign == _MINUS) | (sign == _PLUS))
    at, digits, dropped = _gather(text, first, unsigned(0))
    power, pointed = dropped, text[unsigned(at)] == _POINT
    if pointed:
        point = at
        at, digits, more = _gather(text, point + 1, digits)
        power, dropped = power - (at - point - 1 - more), dropped + more
    if at == first + pointed:
        return -1, 0.0
    lettered = (text[unsigned(at)] | _LOWER_CASE) == _E or (text[unsigned(at)] | _LOWER_CASE) == _D
    at += lettered
    mark = text[unsigned(at)]
    is_signed = (mark == _PLUS) | (mark == _MINUS)
    if lettered or is_signed:
        first = at + is_signed
        at, exponent, _ = _gather(text, first, unsigned(0))
        # Fortran leaves the letter out only to make room for a third digit, as in 1.5-102.
        if at == first or not (lettered or (at == first + 3 and pointed)):
            return -1, 0.0
        power += signed(min(exponent, unsigned(_ROOM_FOR_A_DIGIT))) * (-1 if mark == _MINUS else 1)
    if digits == 0:
        value = 0.0
    elif abs(power) > _WIDEST_POWER:
        value = math.nan
    else:
        row = unsigned(power + _WIDEST_POWER)
        value = _product(digits, powers[row, 0], powers[row, 1], _DROPPED_DIGITS_ERROR if dropped else _PRODUCT_ERROR)
    return at, -value if sign == _MINUS else value


@sparse_kernel
def _gather(text: Array, at: int, digits: int) -> tuple[int, int, int]:
    """Appends a run of digits. Returns its end, the number, and how many did not fit."""
    dropped, digit = 0, digit_at(text, at)
    while digit < unsigned(10):
        if digits < unsigned(_ROOM_FOR_A_DIGIT):
            digits = unsigned(10) * digits + digit
        else:
            dropped += 1
        at += 1
        digit = digit_at(text, at)
    return at, digits, dropped


@strict_kernel
def _product(digits: int, power: float, power_rest: float, error: float) -> float:
    """Dekker's exact product. It counts only if both ends of the error's range round to one double."""
    first = float(digits)
    rest, rounded = float(signed(digits - unsigned(first))), first * power
    a, b = _SPLITTER * first, _SPLITTER * power
    a, b = a - (a - first), b - (b - power)
    lost = ((a * b - rounded) + a * (power - b) + (first - a) * b) + (first - a) * (power - b)
    lost += first * power_rest + rest * power
    low, high = rounded + (lost - error * rounded), rounded + (lost + error * rounded)
    return low if low == high else math.nan
