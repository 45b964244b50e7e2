"""Krylov steps on PyTorch's tensors. Only `choice` and `costs` can be imported without PyTorch."""
