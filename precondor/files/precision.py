"""PETSc's binary files do not record their type of number, and two pairs of types have the same size.

Eight bytes are one double or a complex single, and sixteen are a complex double or one quadruple. Read as the wrong
type, round numbers grow long and numbers of like size drift apart. So the two readings are compared by how many bits
it takes to describe them. The comparison only decides whether to ask: the rarer type is never read without the hint.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array

_EXPONENT_BITS = {4: 8, 8: 11, 16: 15}  # of IEEE 754's types, by their bytes
_SAMPLE = 500  # numbers of each matrix or vector
_WHOLE_BITS, _DOUBLE_BITS = 12, 52
_ROUND_BITS = 16  # a fraction with more is taken to have been rounded, and so to fill its type
_EXPONENTS_FOR_A_BIT = 16  # sizes far from 1 are unlikely, but units differ
_FEWEST_HALVES = 4
_SHARE_NEAR = {4: 0.75, 8: 1.0}  # in the narrow range of singles, rounding errors may lie far from the rest
_BITS_FOR_ONE, _BITS_FOR_WHOLE = 3.0, 2.0  # credited for the commonest of entries: 1, small integers, powers of 2
_MARGIN = 3.0  # bits by which the rarer type must win


class _Number(NamedTuple):
    exponent: int
    fraction: int


def sample_of(values: Array) -> list[bytes]:
    """The bytes of a few of the numbers, as they lie in the file."""
    chosen = np.ascontiguousarray(values[:: len(values) // _SAMPLE | 1])
    return list(chosen.view(f"V{values.itemsize}").tolist())


def rarer_precision(sample: list[bytes]) -> str | None:
    """The precision other than double that these numbers seem to have, if any."""
    size = len(sample[0]) if sample else 0
    if size not in (8, 16):
        return None
    half, distinct = size // 2, set(sample)
    real, imaginary = _numbers({each[:half] for each in distinct}), _numbers({each[half:] for each in distinct})
    as_pairs, as_wholes = _bits(real | imaginary, half), _bits(_numbers(distinct), size)
    if _are_tails(imaginary, real, half):
        as_pairs = math.inf
    if size == 8:
        return "single" if as_pairs + _MARGIN < as_wholes else None
    return "quad" if as_wholes + _MARGIN < as_pairs else None


def seem_halves(values: Array) -> bool:
    """Whether these may be the halves of longer numbers, from a file that was cut in the very middle of them."""
    size, count = values.itemsize, min(len(values), _SAMPLE)
    if size not in (4, 8) or count < _FEWEST_HALVES:
        return False
    first, second = (_numbers(set(sample_of(values[start:count:2]))) for start in (0, 1))
    return bool(first) and (not second or (size == 4 and _are_tails(second, first, size)))


def from_quad(content: Array) -> Array:
    """IEEE 754's 128-bit numbers, rounded to doubles. NumPy has no such type."""
    high, low = content.view(">u8").reshape(-1, 2).T.astype(np.uint64)
    exponent = (high >> np.uint64(48)).astype(np.int32)
    fraction = (high & np.uint64(2**48 - 1)) + low / 2.0**64
    with np.errstate(over="ignore", under="ignore"):
        size = np.ldexp(1 + fraction / 2.0**48, (exponent & 0x7FFF) - 0x3FFF)
    return np.where(exponent & 0x8000, -size, size)


def _numbers(contents: set[bytes]) -> set[_Number]:
    """Without their signs, and without zeros."""
    found = set()
    for content in contents:
        exponent_bits = _EXPONENT_BITS[len(content)]
        if magnitude := int.from_bytes(content) % 2 ** (8 * len(content) - 1):
            exponent, fraction = divmod(magnitude, 2 ** (8 * len(content) - 1 - exponent_bits))
            found.add(_Number(exponent + 1 - 2 ** (exponent_bits - 1), fraction))
    return found


def _are_tails(second: set[_Number], first: set[_Number], size: int) -> bool:
    """The tail of a longer number has any exponent at all, while the numbers of one matrix are near in size."""
    if not (first and second):
        return False
    least, most = min(first).exponent, max(first).exponent
    distances = [max(least - each.exponent, each.exponent - most) for each in second]
    return bool(np.quantile(distances, _SHARE_NEAR[size], method="higher") > 2 ** _EXPONENT_BITS[size] / 8)


def _bits(numbers: set[_Number], size: int) -> float:
    """To write each fraction once, and each exponent's distance from the middle one in Elias's gamma code."""
    if not numbers:
        return 0.0
    width, middle = 8 * size - 1 - _EXPONENT_BITS[size], statistics.median(each.exponent for each in numbers)
    # A quadruple is often a double that was widened, whose last bits lie in the second half.
    is_widened = size == 16 and any(each.fraction % 2**64 for each in numbers)
    lengths, credit = {}, _BITS_FOR_ONE * ((0, 0) in numbers)
    for exponent, fraction in sorted(numbers):
        used = width + 1 - (fraction & -fraction).bit_length() if fraction else 0
        is_whole = used <= exponent <= used + _WHOLE_BITS
        filled = _DOUBLE_BITS if is_widened and used <= _DOUBLE_BITS else width
        lengths[fraction] = used if used <= _ROUND_BITS or is_whole else filled
        credit += _BITS_FOR_WHOLE * ((used <= exponent < _WHOLE_BITS) + (not fraction))
    spread = sum(2 * math.log2(1 + abs(each.exponent - middle)) for each in numbers)
    return sum(lengths.values()) + spread + abs(middle) / _EXPONENTS_FOR_A_BIT - credit
