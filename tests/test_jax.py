"""The solve under JAX's transforms, against its dense solve."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from jax.experimental import sparse

import precondor
from precondor.backends.native.backend import Native
from precondor.jax import forget, solve
from tests import systems

jax.config.update("jax_enable_x64", True)


def loss_of(function):
    return lambda values, b: jnp.sum(jnp.abs(function(values, b) - 1) ** 2)


TRANSFORMS = {
    "plain": lambda f, v, b: (f(v[0], b[0]), f(v[0], b.T)),
    "grad": lambda f, v, b: jax.jit(jax.grad(loss_of(f), (0, 1)))(v[0], b[0]),
    "jvp": lambda f, v, b: jax.jvp(f, (v[0], b[0]), (v[1], b[1])),
    "second derivative": lambda f, v, b: jax.jit(lambda: jax.jvp(jax.grad(loss_of(f)), (v[0], b[0]), (v[1], b[1])))(),
    "vmap of grad": lambda f, v, b: jax.jit(jax.vmap(jax.grad(loss_of(f), (0, 1))))(v, b),
    "vmap of vmap": lambda f, v, b: jax.jit(jax.vmap(jax.vmap(f, (0, None)), (None, 0)))(v, b[:2]),
    "vmap of b": lambda f, v, b: jax.jit(jax.vmap(f, (None, 1)))(v[0], b.T),
}


def pair(kind, layout):
    """Ours and the dense solve, as functions of the values and b."""
    matrix = systems.scattered(6, 1, 0.4, kind)
    A = layout.from_scipy_sparse(matrix)
    parts = (A.indices, A.indptr) if layout is sparse.BCSR else (A.indices,)
    places, random = sp.coo_array(matrix).coords, np.random.default_rng(0)
    given = matrix.data * random.uniform(0.9, 1.1, (3, matrix.nnz)), random.normal(size=(3, 6)).astype(kind)
    return (
        lambda values, b: solve(layout((values, *parts), shape=A.shape), b),
        lambda values, b: jnp.linalg.solve(jnp.zeros(A.shape, kind).at[places].set(values), b),
        tuple(map(jnp.asarray, given)),
    )


@pytest.mark.parametrize(("kind", "layout"), [(float, sparse.BCOO), (complex, sparse.BCSR)])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name, kind, layout):
    ours, dense, given = pair(kind, layout)
    for found, expected in zip(*(jax.tree.leaves(TRANSFORMS[name](f, *given)) for f in (ours, dense)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_padding_repeats_other_patterns_and_single_precision():
    dense = jnp.array([[[2, 1], [0, 4]], [[0, 1], [2, 0]]], jnp.float32)
    x = jax.vmap(lambda A: solve(sparse.BCOO.fromdense(A, nse=4), jnp.ones(2, jnp.float32)))(dense)
    assert x.dtype == jnp.float32 and x.tolist() == [[0.375, 0.25], [0.5, 1.0]]
    A = sparse.BCOO((jnp.array([1, 3, 2]), jnp.array([[1, 1], [1, 1], [0, 0]])), shape=(2, 2))
    assert solve(A, [1, 1]).tolist() == [0.5, 0.25]


def test_one_set_up_serves_both_passes_and_later_calls(monkeypatch):
    forget()
    made, real = [], Native.set_up
    monkeypatch.setattr(Native, "set_up", lambda self, *args, **more: made.append(1) or real(self, *args, **more))
    A = sparse.BCOO.from_scipy_sparse(matrix := systems.convection(30))
    gradient = jax.jit(jax.grad(lambda b: jnp.sum(solve(A, b, candidates=["ilu0"]) ** 2) / 2))
    for b in (np.ones(900), np.arange(900.0)):
        assert systems.residual(matrix, matrix.T @ np.asarray(gradient(b)), b) < 1e-5
    assert len(made) == 1


def test_an_unsolved_system_is_nan_and_spoils_no_other():
    A = sparse.BCOO.from_scipy_sparse(matrix := systems.poisson(4))
    values = jnp.array([matrix.data, systems.neumann(4).data, np.nan * matrix.data, 2 * matrix.data])
    function = jax.jit(jax.vmap(lambda own: solve(sparse.BCOO((own, A.indices), shape=A.shape), jnp.ones(16))))
    with pytest.warns(precondor.PrecondorWarning, match="columns of A sum to zero"):
        x = np.asarray(function(values))
    assert np.isnan(x[1:3]).all() and np.allclose(matrix @ x[::3].T, [1, 0.5])
    with pytest.warns(precondor.PrecondorWarning, match="iteration_limit"):
        assert np.isnan(np.asarray(solve(A, jnp.arange(16.0), preconditioner="none", max_iterations=1))).all()
    assert np.isnan(np.asarray(solve(A, jnp.full(16, jnp.inf)))).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A: solve(A.todense(), jnp.ones(32)), "BCOO or BCSR"),
        (lambda A: solve(sparse.BCOO.fromdense(jnp.ones((2, 3, 3)), n_batch=1), jnp.ones(3)), "use vmap"),
        (lambda A: solve(A, jnp.ones(3)), r"b has shape \(3,\)"),
        (lambda A: solve(A, jnp.ones(32), policy="quick"), "Unknown policy"),
        (lambda A: precondor.solve(A, np.ones(32)), "sparse BCOO of another package"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(precondor.InputError, match=message):
        call(sparse.BCOO.from_scipy_sparse(sp.eye_array(32)))
