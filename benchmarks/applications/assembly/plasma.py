"""Reduced resistive magnetohydrodynamics."""

from typing import Any

import ngsolve as ng

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System


def _bracket(f: Any, g: Any) -> Any:
    return ng.grad(f)[0] * ng.grad(g)[1] - ng.grad(f)[1] * ng.grad(g)[0]


def islands2d() -> System:
    """A backward Euler step of two magnetic islands that coalesce, about thirty times the Alfvén limit.

    The unknowns are the flux, the current, the stream function and the vorticity.
    """
    mesh = meshes.mesh_of(meshes.rectangle(2, 2, (-1, -1)), 0.0175, 2)
    space = ng.FESpace([ng.H1(mesh, order=1, dirichlet=".*")] * 4)
    step, resistivity, viscosity, width, depth = 0.5, 1e-3, 1e-3, 1 / (2 * ng.pi), 0.2
    profile = ng.cosh(ng.y / width) + depth * ng.cos(ng.x / width)
    balanced = (1 - depth**2) / (width * profile**2)
    swirl = 0.01 * ng.sin(ng.pi * ng.x) * ng.sin(ng.pi * ng.y)
    nudge = 1e-3 * ng.cos(ng.pi * ng.y / 2) * ng.cos(ng.pi * ng.x)
    state = ng.GridFunction(space)
    start = width * ng.log(profile) + nudge, balanced, swirl, -2 * ng.pi**2 * swirl
    for field, values in zip(state.components, start, strict=True):
        field.Set(values)
    (flux, current, stream, vorticity), (a, b, c, d) = space.TnT()
    induction = ((flux - state.components[0]) / step + _bracket(stream, flux) + resistivity * balanced) * a
    induction += resistivity * ng.grad(flux) * ng.grad(a)
    momentum = ((vorticity - state.components[3]) / step + _bracket(stream, vorticity) - _bracket(flux, current)) * d
    momentum += viscosity * ng.grad(vorticity) * ng.grad(d)
    definitions = current * b + ng.grad(flux) * ng.grad(b) + vorticity * c + ng.grad(stream) * ng.grad(c)
    return meshes.newton_step(space, (induction + momentum + definitions) * ng.dx, state)
