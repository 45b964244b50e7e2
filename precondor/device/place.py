"""A device: whether it is there, and copies to it."""

import functools
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError

try:
    import torch as torch
except ModuleNotFoundError as missing:
    raise InputError("A device needs PyTorch: pip install 'precondor[torch]'.") from missing


def device_named(given: object) -> str:
    """Its full name."""
    try:
        device = torch.device(given)  # type: ignore[call-overload]
    except (RuntimeError, TypeError):
        raise InputError(f'device must be one of PyTorch\'s, such as "cuda" or "cuda:1", not {given!r}.') from None
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        seen = f"sees {count}" if torch.version.cuda or torch.version.hip else "was built without CUDA"
        raise InputError(f"There is no GPU {given!r}: this PyTorch {seen}. Leave device out, to solve on the CPU.")
    _try_out(device)
    return str(torch.empty(0, device=device).device)


@functools.cache
def _try_out(device: torch.device) -> None:
    try:
        torch.mv(sparse_on(sp.eye_array(1, format="csr"), device), dense_on(np.ones(1), device)).item()
    except (RuntimeError, TypeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {str(device)!r} is missing, or has no sparse products in double precision. "
            "Leave device out, to solve on the CPU."
        ) from error


def dense_on(array: Array, device: torch.device) -> torch.Tensor:
    """On the CPU it may share the array's memory."""
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)


def sparse_on(csr: Any, device: torch.device) -> torch.Tensor:
    """`csr` has sorted columns."""
    starts, columns = (dense_on(each.astype(np.int32, copy=False), device) for each in (csr.indptr, csr.indices))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that CSR is in beta
        return torch.sparse_csr_tensor(starts, columns, dense_on(csr.data, device), csr.shape, check_invariants=False)
