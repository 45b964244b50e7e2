"""Checks of single arguments."""

import ipaddress
import math
import numbers
from typing import Any
from urllib.parse import urlsplit

from precondor.errors import InputError

OWN, PETSC = ENGINES = "own", "petsc"


def whole_number(name: str, value: Any, least: int) -> int:
    """Takes 1e4 for 10,000."""
    if type(value) is int and least <= value < 2**62:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= float(value) < 2**62 or value % 1:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(float(value))


def amount(name: str, value: Any, *, infinite: bool = False) -> float:
    real = type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool))
    if not real or not float(value) >= 0 or (math.isinf(value) and not infinite):
        raise InputError(f"{name} must be a {'' if infinite else 'finite '}number of at least 0, not {value!r}.")
    return float(value)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return f".{host.lower().rstrip('.')}".endswith(".localhost")


def needs_no_proxy(url: str) -> bool:
    """A proxy would reach its own machine and not this one, and would learn the token."""
    host = urlsplit(url).hostname or ""
    return is_loopback(host) or host in ("0.0.0.0", "::")
