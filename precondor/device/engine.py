"""Sets candidates up on a device, in the shapes that the solver knows from the host."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator

import torch

from precondor.compiled.callback import python_operator
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.device import inverses
from precondor.device.gmres import Gmres
from precondor.device.inverses import Inverse
from precondor.device.place import dense_on, sparse_on
from precondor.device.recurrences import Bicgstab, Cg
from precondor.errors import Halt, Status
from precondor.factor.adjoint import TwoWay
from precondor.krylov.method import Method, Plan, Preconditioned
from precondor.lazy import cached_property
from precondor.matrix.canonical import Matrix
from precondor.multigrid.hierarchy import Hierarchy
from precondor.preconditioners.base import Setup, require_nonzero_diagonal
from precondor.preconditioners.candidates import Candidate
from precondor.preconditioners.chebyshev import TERMS

_COPY_WORK = 12.0  # on the host, for each entry that a preconditioner reads in one application


class Engine:
    """For one matrix, which goes to the device when it is first needed."""

    def __init__(self, matrix: Matrix, device: str) -> None:
        self._matrix, self._device = matrix, torch.device(device)

    @cached_property
    def _resident(self) -> torch.Tensor:
        return sparse_on(self._matrix.csr, self._device)

    def build(self, candidate: Candidate, setup: Setup) -> Preconditioned:
        name, matrix = candidate.preconditioner_name, self._matrix
        with self._allocating():
            if name.startswith("amg"):
                system = candidate.build(dataclasses.replace(setup, cycle_of=self._cycle))
            else:
                candidate.analyse(setup)
                system = setup.system(self._two_way(self._simple(name, setup)))
        setup.budget.spend(matrix.n + _COPY_WORK * system.on_device.cost.entries)
        return system

    def method(self, name: str, inverse: Inverse, plan: Plan) -> Method:
        with self._allocating():
            if name == "gmres":
                return Gmres(self._resident, inverse, plan.restart)
            return Cg(self._resident, inverse) if name == "cg" else Bicgstab(self._resident, inverse)

    def _simple(self, name: str, setup: Setup) -> Inverse:
        matrix = self._matrix
        if name == "none":
            return inverses.identity(matrix.n)
        require_nonzero_diagonal(matrix)
        if name == "jacobi":
            return inverses.jacobi(matrix.diagonal, self._device)
        return inverses.chebyshev(matrix, int(TERMS.chosen(setup.choices)), self._device)

    def _cycle(self, hierarchy: Hierarchy, sweeps: int) -> TwoWay:
        return self._two_way(inverses.multigrid(hierarchy, sweeps, self._matrix.traits.hermitian, self._device))

    def _two_way(self, inverse: Inverse) -> TwoWay:
        seen = functools.partial(_seen_from_the_host, self._matrix.n, self._matrix.dtype, self._device)
        return TwoWay(seen(inverse), lambda: seen(inverse.adjoint()), on_device=inverse)

    @contextlib.contextmanager
    def _allocating(self) -> Iterator[None]:
        """Tensors made in inference mode could not be written to by a later solve outside it."""
        try:
            with torch.inference_mode(False):
                yield
        except torch.OutOfMemoryError:
            raise Halt(Status.MEMORY_LIMIT, f"{self._device} ran out of memory") from None


def _seen_from_the_host(n: int, dtype: object, device: torch.device, inverse: Inverse) -> Operator:
    def apply(r: Array) -> Array:
        resident = dense_on(r, device)
        inverse.apply(resident, z := torch.empty_like(resident))
        return z.cpu().numpy()

    return python_operator(apply, n, dtype, inverse.cost.work)
