"""What stays on a device from one matrix of a sequence to the next, for as long as the pattern does."""

import numpy as np
import torch

from precondor.compiled.jit import Array
from precondor.device.gmres import Gmres
from precondor.device.inverses import Inverse
from precondor.device.method import DeviceMethod
from precondor.device.place import dense_on, sparse_on
from precondor.device.products import scaled
from precondor.device.recurrences import Bicgstab, Cg
from precondor.krylov.method import Plan
from precondor.matrix.canonical import Matrix

_HOST = torch.device("cpu")


class Resident:
    """A recorded step holds the addresses of its tensors, so new values are written over the old ones.

    Then a method serves on, with its vectors and its graph, until its preconditioner is built anew.
    """

    def __init__(self, matrix: Matrix, device: torch.device) -> None:
        # On the CPU a tensor shares the array's memory, which must not be written over.
        self._A = sparse_on(matrix.csr.copy() if device == _HOST else matrix.csr, device)
        self._rows = matrix.rows
        self._scaling: _Scaling | None = None
        self._serving: tuple[object, ...] = ()
        self._methods: dict[int, DeviceMethod] = {}  # by their columns: one, and the latest block

    def fits(self, matrix: Matrix) -> bool:
        own, other = self._rows, matrix.rows
        same_places = np.array_equal(own.starts, other.starts) and np.array_equal(own.columns, other.columns)
        return same_places and own.values.dtype == other.values.dtype

    def load(self, matrix: Matrix) -> None:
        if matrix.rows is not self._rows:
            self._A.values().copy_(dense_on(matrix.rows.values, _HOST))
            self._rows = matrix.rows

    @property
    def has_iterated(self) -> bool:
        return any(method.has_started for method in self._methods.values())

    def drop_methods(self) -> None:
        self._methods, self._serving = {}, ()

    def method(self, name: str, inverse: Inverse, plan: Plan) -> DeviceMethod:
        if inverse.factors is not None:
            self._scaling = self._scaling or _Scaling(self._A)
            inverse = inverse._replace(apply=self._scaling.loaded(inverse.factors))
        if (wanted := (name, plan.restart, inverse.apply)) != self._serving:
            self._methods, self._serving = {}, wanted
        if plan.columns not in self._methods:
            self._methods = {columns: each for columns, each in self._methods.items() if 1 in (columns, plan.columns)}
            self._methods[plan.columns] = self._made(name, inverse, plan)
        return self._methods[plan.columns]

    def _made(self, name: str, inverse: Inverse, plan: Plan) -> DeviceMethod:
        if name == "gmres":
            return Gmres(self._A, inverse, plan.restart)
        return (Cg if name == "cg" else Bicgstab)(self._A, inverse, (plan.columns,) if plan.columns > 1 else ())


class _Scaling:
    """Jacobi's, which is so cheap that it is made anew for most matrices."""

    def __init__(self, A: torch.Tensor) -> None:
        self._factors = torch.empty(A.shape[0], dtype=A.dtype, device=A.device)

    def loaded(self, factors: Array) -> "_Scaling":
        self._factors.copy_(dense_on(factors, _HOST))
        return self

    def __call__(self, r: torch.Tensor, z: torch.Tensor) -> None:
        scaled(r, self._factors, z)
