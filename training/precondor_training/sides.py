"""The right-hand sides on which a matrix is labelled and benchmarked."""

import zlib
from collections.abc import Sequence
from typing import Any, Final, Literal, get_args

import numpy as np

from precondor.compiled.jit import Array
from precondor.errors import InputError

Side = Literal["own", "ones", "random", "product"]
SIDES: tuple[Side, ...] = get_args(Side)
PRODUCT: Final = "product"


def standard_rhs(A: Any) -> Array:
    """b = A·x, for a seeded x uniform in (0.5, 1.5). It barely excites the slow modes, which flatters iterations."""
    b: Array = A @ np.random.default_rng(0).uniform(0.5, 1.5, A.shape[0])
    return b


def sides_of(A: Any, stored: Array | None, name: str) -> dict[Side, Array]:
    """`stored` came with A. Its first column counts, unless that is zero. The name only seeds the random b."""
    n = A.shape[0]
    sides: dict[Side, Array] = {}
    if stored is not None and (own := stored.reshape(n, -1)[:, 0]).any():
        sides["own"] = own.astype(np.result_type(A.dtype, own.dtype))
    random = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(n).astype(A.dtype)
    return sides | {"ones": np.ones(n, A.dtype), "random": random, PRODUCT: standard_rhs(A)}


def usual(available: Sequence[Side]) -> tuple[Side, ...]:
    """Those that users have."""
    return ("own",) if "own" in available else ("ones", "random")


def sides_named(text: str | None) -> tuple[Side, ...]:
    names = [name.strip() for name in text.split(",")] if text else []
    if unknown := [name for name in names if name not in SIDES]:
        raise InputError(f"Unknown right-hand side {unknown[0]!r}. Choose from: {', '.join(SIDES)}.")
    return tuple(side for side in SIDES if side in names)
