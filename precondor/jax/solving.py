"""Hands the solve to `custom_linear_solve`, which derives every derivative from A's product and two solves."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import sparse

from precondor.advisor.secret import concealed_in
from precondor.core.options import checked_options
from precondor.errors import InputError
from precondor.jax.host import SET_UPS, HostSolve


def solve(A: Any, b: Any, **options: Any) -> Any:
    """Solves Ax = b, under `jit`, `grad`, `jvp` and `vmap`, in b and in A's stored values.

    The work is done on the host, in double precision, and x has the type that A and b promote to. A compiled program
    cannot raise, so the x of an unsolved system is NaN, and a `PrecondorWarning` says why. The last four set-ups are
    kept, for the backward pass and for the next call, until `forget` is called.

    Args:
        A: A square `BCOO` or `BCSR` matrix, without batch or dense axes. Use `vmap` for a batch.
        b: Of shape (n,) or (n, m).
        **options: As for `Solver`. They must be constants, and hold for the derivatives as well.
    """
    if not isinstance(A, sparse.BCOO | sparse.BCSR):
        raise InputError(f"A must be a BCOO or BCSR matrix, as from BCOO.from_scipy_sparse, not {type(A).__name__}.")
    if A.ndim != 2 or A.n_batch or A.n_dense or not 0 < A.shape[0] == A.shape[1]:
        raise InputError(f"A must be one square matrix, sparse along both axes, but it is {A}. For a batch, use vmap.")
    n, b = A.shape[0], jnp.asarray(b)
    if b.ndim not in (1, 2) or b.shape[0] != n:
        raise InputError(f"b has shape {b.shape}, but A needs ({n},) or ({n}, m).")
    options = dict(concealed_in(options)) | {"raise_on_failure": False}
    checked_options({name: option for name, option in options.items() if name != "solves"})
    A, dtype = A.to_bcoo() if isinstance(A, sparse.BCSR) else A, jnp.result_type(A.dtype, b.dtype, float)
    return _solve(A.data.astype(dtype), A.indices, b.astype(dtype), HostSolve(options, adjoint=False))


def forget() -> None:
    """Frees the set-ups that are kept."""
    SET_UPS.clear()


@functools.partial(jax.jit, static_argnums=3)
def _solve(values: Any, indices: Any, b: Any, host: HostSolve) -> Any:
    sides = b.reshape(len(b), -1)

    def product(x: Any) -> Any:
        terms = values[:, None] * x.at[indices[:, 1]].get(mode="fill", fill_value=0)
        return jax.ops.segment_sum(terms, indices[:, 0], len(x))

    def on_host(solver: HostSolve, r: Any) -> Any:
        return jax.pure_callback(solver, r, jax.lax.stop_gradient(values), indices, r, vmap_method="expand_dims")

    adjoint = HostSolve(host.options, adjoint=True)
    x = jax.lax.custom_linear_solve(
        product, sides, lambda _, r: on_host(host, r), lambda _, r: on_host(adjoint, r.conj()).conj()
    )
    return x.reshape(b.shape)
