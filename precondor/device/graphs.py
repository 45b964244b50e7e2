"""Launches a step's many small kernels as one CUDA graph."""

import functools
from collections.abc import Callable

import torch

from precondor.cost.logbook import LOGGER
from precondor.locks import Lock

Step = Callable[[], object]
_CALLS_BEFORE_CAPTURE = 3  # the libraries make their handles in the first, and a shorter solve would not repay it
_CAPTURING = Lock()  # PyTorch allows one capture at a time in a process


class Repeated:
    """For a step that works in place on the same tensors, with the same numbers, and never reads from the device.

    The step is passed anew each time, so that no cycle of references keeps the device's memory.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._calls = device, 0
        self._replay: Step | None = None

    def run(self, step: Step) -> None:
        if self._calls == _CALLS_BEFORE_CAPTURE:
            self._replay = captured(step, self._device)
        self._calls += 1
        (self._replay or step)()


def captured(step: Step, device: torch.device) -> Step | None:
    """Records the step without running it."""
    if device.type != "cuda":
        return None
    try:
        with _CAPTURING, torch.cuda.device(device), torch.cuda.stream(torch.cuda.current_stream()):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=_capture_stream(device), capture_error_mode="thread_local"):
                step()
    except RuntimeError as error:
        LOGGER.warning("Precondor could not make a CUDA graph, so its steps will be slower: %s", error)
        return None
    return graph.replay


@functools.cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all captures, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
