"""A differentiable sparse solve on PyTorch's tensors. The public names are `solve` and `forget`."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as missing:
    raise ImportError("precondor.torch needs PyTorch: pip install 'precondor[torch]'.") from missing

from precondor.torch.solving import forget, solve

__all__ = ["forget", "solve"]
