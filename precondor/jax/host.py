"""The callback that solves, with NumPy's arrays. Each `vmap` adds an axis to all of them, of length 1 if unmapped."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.api.set_ups import Request, SetUps, are_equal, x_or_nan
from precondor.api.stored_order import StoredOrder
from precondor.compiled.jit import Array
from precondor.errors import warn_caller
from precondor.matrix.canonical import as_matrix, working_dtype

SET_UPS = SetUps()


class _Pattern(StoredOrder):
    def __init__(self, indices: Array, n: int) -> None:
        self.indices = indices.copy()
        self.is_stored = (indices < n).all(axis=1)  # JAX pads with indices beyond the matrix
        A = sp.coo_array((np.ones(self.is_stored.sum()), tuple(indices[self.is_stored].T % n)), shape=(n, n))
        super().__init__(A, as_matrix(A))


class HostSolve:
    """Equal ones let JAX use one compiled program."""

    def __init__(self, options: Mapping[str, Any], adjoint: bool) -> None:
        self.options, self._adjoint = options, adjoint

    def __hash__(self) -> int:
        return hash((frozenset(self.options), self._adjoint))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, HostSolve) and self._adjoint == other._adjoint and are_equal(self.options, other.options)
        )

    def __call__(self, values: Any, indices: Any, b: Any) -> Array:
        values, indices, b = map(np.asarray, (values, indices, b))
        batch, dtype = (
            np.broadcast_shapes(values.shape[:-1], indices.shape[:-2], b.shape[:-2]),
            working_dtype(b.dtype, "b"),
        )
        x = np.full((*batch, *b.shape[-2:]), np.nan, b.dtype)
        if x.size and indices.size:
            values, sides = values.astype(dtype), np.broadcast_to(b.astype(dtype), x.shape)
            if (indices == indices[(0,) * len(batch)]).all():
                x[...] = self._on_one_pattern(values, indices[(0,) * len(batch)], sides)
            else:
                values, indices = (
                    np.broadcast_to(values, (*batch, values.shape[-1])),
                    np.broadcast_to(indices, (*batch, *indices.shape[-2:])),
                )
                for k in np.ndindex(batch):
                    x[k] = self._on_one_pattern(values[k], indices[k], sides[k])
        return x

    def _on_one_pattern(self, values: Array, indices: Array, b: Array) -> Array:
        """The axes along which the matrix does not change become columns of b."""
        n, known = b.shape[-2], SET_UPS.orders()
        pattern = next((each for each in known if each.n == n and np.array_equal(each.indices, indices)), None)
        pattern = pattern or _Pattern(indices, n)
        changing = [axis for axis, size in enumerate(values.shape[:-1]) if size > 1]
        axes = [*changing, b.ndim - 2, *(axis for axis in range(b.ndim) if axis not in (*changing, b.ndim - 2))]
        values, b = values.reshape(-1, values.shape[-1])[:, pattern.is_stored], b.transpose(axes)
        return self._solved(pattern, values, b.reshape(len(values), n, -1)).reshape(b.shape).transpose(np.argsort(axes))

    def _solved(self, pattern: _Pattern, values: Array, b: Array) -> Array:
        """For k matrices, and b of shape (k, n, m). NaN or infinity in either comes out as NaN, as elsewhere in JAX."""
        is_finite, is_usable = np.isfinite(values).all(axis=1), np.isfinite(b).all(axis=1, keepdims=True)
        x, sides = np.full_like(b, np.nan), np.where(is_usable, b, 0)[is_finite]
        if len(sides):
            is_batch = len(values) > 1
            own = sides if is_batch else sides[0, :, 0] if b.shape[2] == 1 else sides[0]
            entries = values[is_finite] if is_batch else values[0]
            solution = SET_UPS.solve(Request(pattern, self.options, entries, own, self._adjoint))
            if not solution.solved:
                warn_caller(f"{solution.message} Its x is NaN.")
            x[is_finite] = x_or_nan(solution, is_batch).reshape(sides.shape)
        return np.where(is_usable, x, np.nan)
