"""The systems that six loops solve, one after the other. Each loop advances on a solver that is not ours."""

from typing import Any

import fipy
import numpy as np
import scipy.sparse as sp
import skfem
from scipy.ndimage import uniform_filter
from scipy.optimize import brentq
from skfem.models.elasticity import lame_parameters, linear_elasticity

from benchmarks.applications.assembly import flow, meshes, networks, reported, transport
from benchmarks.applications.catalogue import System
from benchmarks.applications.solvers.suitesparse import cholmod
from precondor.compiled.jit import Array

_VOID, _VOLUME, _MOVE = 1e-6, 0.3, 0.2


def topology3d() -> list[System]:
    """A cantilever, loaded along the lower edge of its free end."""
    shape = 36, 18, 18
    element = skfem.ElementVector(skfem.ElementHex1())
    basis = skfem.Basis(skfem.MeshHex.init_tensor(*(np.arange(side + 1.0) for side in shape)), element, intorder=3)
    x, _, z = basis.doflocs
    return _stiffest(basis, shape, x > 0, (x == shape[0]) & (z == 0) & (np.arange(basis.N) % 3 == 2), 20)


def topology2d() -> list[System]:
    """Half of a beam on two supports, as in the 88-line program of Andreassen et al. (2011)."""
    shape = 240, 80
    element = skfem.ElementVector(skfem.ElementQuad1())
    basis = skfem.Basis(skfem.MeshQuad.init_tensor(*(np.arange(side + 1.0) for side in shape)), element, intorder=3)
    (x, y), is_upright = basis.doflocs, np.arange(basis.N) % 2 == 1
    held = np.where(is_upright, (x == shape[0]) & (y == 0), x == 0)
    return _stiffest(basis, shape, ~held, is_upright & (x == 0) & (y == shape[1]), 40)


def _stiffest(basis: Any, shape: tuple[int, ...], is_free: Array, is_loaded: Array, count: int) -> list[System]:
    """The stiffest body of a given volume, by penalised densities and optimality criteria."""
    stiffness = linear_elasticity(*lame_parameters(1.0, 0.3)).elemental(basis).tolocal()
    unknowns, free, load = basis.element_dofs.T, np.flatnonzero(is_free), -1.0 * is_loaded
    cell = tuple(basis.mesh.p[:, basis.mesh.t].min(axis=1).astype(int))
    places = np.repeat(unknowns, basis.Nbfun, axis=1).ravel(), np.tile(unknowns, basis.Nbfun).ravel()
    design, steps, u = np.full(shape, _VOLUME), [], basis.zeros()
    for _ in range(count):
        density = uniform_filter(design, 3, mode="nearest")
        values = (_VOID + density[cell] ** 3)[:, None, None] * stiffness
        A = sp.csr_array((values.ravel(), places))[free][:, free].sorted_indices()
        A = sp.csr_array((A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)))
        steps.append(System(A, load[free]))
        with cholmod(A) as solve:
            u[free] = solve(load[free])
        gain = np.empty(shape)
        gain[cell] = density[cell] ** 2 * np.einsum("ei,eij,ej->e", u[unknowns], stiffness, u[unknowns])
        design = _next_design(design, uniform_filter(gain, 3, mode="nearest").clip(1e-30))
    return steps


def _next_design(design: np.ndarray, gain: np.ndarray) -> np.ndarray:
    def moved(log_price: float) -> np.ndarray:
        return np.clip(design * np.sqrt(gain / np.exp(log_price)), design - _MOVE, design + _MOVE).clip(1e-3, 1)

    return moved(brentq(lambda log_price: moved(log_price).mean() - _VOLUME, -80, 80))


def sweep() -> list[System]:
    """K - ω²M at 50 frequencies, from below the first resonance to past the tenth."""
    K, M, load = reported.shaken_bracket()
    return [System(K - (2 * np.pi * hertz) ** 2 * M, load) for hertz in np.linspace(50, 5000, 50)]


def navier_stokes() -> list[System]:
    """Newton's method on the lid-driven cavity, from rest, through Reynolds numbers of 100, 400 and 1,000."""
    space, state = flow.cavity()
    free, steps = np.flatnonzero(list(space.FreeDofs())), []
    for reynolds in (100, 400, 1000):
        equations = flow.navier_stokes(space, 1 / reynolds, space.TrialFunction()[0])
        for _ in range(5):
            steps.append(step := meshes.newton_step(space, equations, state))
            state.vec.FV().NumPy()[free] += sp.linalg.spsolve(step.A.tocsc(), step.b)
    return steps


def time_loop() -> list[System]:
    """Implicit steps in FiPy: a hot spot in a wind that turns, with a conductivity that grows with the temperature."""
    mesh = fipy.Grid2D(nx=256, ny=256, dx=1 / 256, dy=1 / 256)
    temperature = fipy.CellVariable(mesh=mesh, value=0.0, hasOld=True)
    temperature.constrain(0.0, mesh.exteriorFaces)
    heat = fipy.CellVariable(mesh=mesh, value=50 * np.exp(-((mesh.cellCenters.value - 0.4) ** 2).sum(axis=0) / 0.01))
    wind, recorder, steps = fipy.FaceVariable(mesh=mesh, rank=1), transport.Recorder(), []
    conduction = fipy.DiffusionTerm(0.02 * (1 + temperature.faceValue**2))
    equation = fipy.TransientTerm() + fipy.PowerLawConvectionTerm(wind) == conduction + heat
    for step in range(40):
        wind.value = np.outer([np.cos(0.1 * step + 0.05), np.sin(0.1 * step + 0.05)], np.ones(mesh.numberOfFaces))
        temperature.updateOld()
        equation.solve(temperature, dt=0.005, solver=recorder)
        steps.append(recorder.system)
        temperature.value = sp.linalg.spsolve(*recorder.system)
    return steps


def load_curve() -> list[System]:
    """Power flow on the European grid as its loads change: five Newton steps from a flat start, then three a load."""
    return networks.newton_steps([1.0] * 5 + [1 - 0.004 * hour for hour in range(1, 9) for _ in range(3)])
