"""Sets candidates up on a device, in the shapes that the solver knows from the host."""

import dataclasses
import functools

import torch

from precondor.compiled.callback import python_operator
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.device import inverses
from precondor.device.inverses import Inverse
from precondor.device.memory import allocating
from precondor.device.place import dense_on
from precondor.device.resident import Resident
from precondor.factor.adjoint import TwoWay
from precondor.krylov.method import Method, Plan, Preconditioned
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
        self._resident: Resident | None = None

    def inherit(self, earlier: "Engine") -> None:
        """The earlier engine is left without, since its matrix is about to be written over."""
        resident, earlier._resident = earlier._resident, None
        if resident and resident.fits(self._matrix):
            self._resident = resident

    @property
    def has_iterated(self) -> bool:
        return self._resident is not None and self._resident.has_iterated

    def build(self, candidate: Candidate, setup: Setup) -> Preconditioned:
        name, matrix = candidate.preconditioner_name, self._matrix
        if self._resident and name not in ("none", "jacobi"):
            self._resident.drop_methods()  # they hold the last preconditioner, whose room the new one may need
        with allocating():
            if name.startswith("amg"):
                system = candidate.build(dataclasses.replace(setup, cycle_of=self._cycle))
            else:
                candidate.analyse(setup)
                system = setup.system(self._two_way(self._simple(name, setup)))
        setup.budget.spend(matrix.n + _COPY_WORK * system.on_device.cost.entries)
        return system

    def method(self, name: str, inverse: Inverse, plan: Plan) -> Method:
        with allocating():
            self._resident = resident = self._resident or Resident(self._matrix, self._device)
            resident.load(self._matrix)
            return resident.method(name, inverse, plan)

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
        inverse = _deferred(inverse) if inverse.rounded else inverse
        return TwoWay(seen(inverse), lambda: seen(inverse.adjoint()), on_device=inverse)


def _deferred(inverse: Inverse) -> Inverse:
    """Its adjoint is built at its first step, where a full device ends only that attempt."""
    adjoint = inverse._replace(apply=lambda r, z: inverse.adjoint().apply(r, z), adjoint=lambda: inverse)
    return inverse._replace(adjoint=lambda: adjoint)


def _seen_from_the_host(n: int, dtype: object, device: torch.device, inverse: Inverse) -> Operator:
    def apply(r: Array) -> Array:
        with torch.inference_mode(False):  # what a first application allocates is kept
            resident = dense_on(r, device)
            inverse.apply(resident, z := torch.empty_like(resident))
        return z.cpu().numpy()

    return python_operator(apply, n, dtype, inverse.cost.work)
