"""A sparse solve that JAX can compile, differentiate and map. The public names are `solve` and `forget`."""

try:
    import jax  # noqa: F401
except ModuleNotFoundError as missing:
    raise ImportError("precondor.jax needs JAX: pip install 'precondor[jax]'.") from missing

from precondor.jax.solving import forget, solve

__all__ = ["forget", "solve"]
