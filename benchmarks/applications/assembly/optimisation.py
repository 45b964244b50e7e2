"""The KKT systems of a primal-dual interior-point method, which heats a plate to a target under bounds."""

import functools

import numpy as np
import scipy.sparse as sp
import skfem
from scipy.sparse.linalg import splu
from skfem.models import laplace, mass

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System
from precondor.compiled.jit import Array

_CENTRING = 0.15


def _longest_step(values: Array, change: Array) -> float:
    return min(1.0, 0.995 / max((-change / values).max(), 1e-300))


@functools.cache
def _iteration() -> list[System]:
    """Every step, until the gap has fallen by 1e8. The unknowns are temperatures, heat sources and multipliers."""
    plate = meshes.rectangle(1, 1) - meshes.rectangle(0.4, 0.4, (0.6, 0.6))
    basis = skfem.Basis(meshes.for_skfem(meshes.mesh_of(plate, 0.008, 2)), skfem.ElementTriP1())
    inner = basis.complement_dofs(basis.get_dofs())
    n = len(inner)
    # In units of the mean area of a node, so that the constraints and the bounds are of a size.
    K, M = (form.assemble(basis)[inner][:, inner] * n for form in (laplace, mass))
    px, py = basis.doflocs[:, inner]
    target = np.sin(2 * np.pi * px) * np.sin(np.pi * py)
    hessian, linear = sp.block_diag([M, 1e-5 * M]), np.r_[-M @ target, np.zeros(n)]
    equations = sp.hstack([K / n, -M / n])
    bounds = sp.vstack([sp.eye_array(2 * n), -sp.eye_array(2 * n)])
    limits = np.tile(np.repeat([0.6, 50.0], n), 2)
    x, multipliers, duals = np.zeros(2 * n), np.zeros(n), 1 / limits
    systems = []
    while (gap := (slacks := limits - bounds @ x) @ duals / len(duals)) > 1e-8:
        barrier = bounds.T @ sp.diags_array(duals / slacks) @ bounds
        gradient = hessian @ x + linear + equations.T @ multipliers + bounds.T @ (_CENTRING * gap / slacks)
        A = sp.block_array([[hessian + barrier, equations.T], [equations, None]], format="csc")
        systems.append(System(A, -np.r_[gradient, equations @ x]))
        dx, dy = np.split(splu(A).solve(systems[-1].b), [2 * n])
        dz = (_CENTRING * gap + duals * (bounds @ dx)) / slacks - duals
        length = min(_longest_step(slacks, -(bounds @ dx)), _longest_step(duals, dz))
        x, multipliers, duals = x + length * dx, multipliers + length * dy, duals + length * dz
    return systems


def kkt_early() -> System:
    return _iteration()[1]


def kkt_late() -> System:
    return _iteration()[-1]
