"""The Cahn-Hilliard equation in mixed form."""

import ngsolve as ng

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System


def spinodal2d() -> System:
    """The first Newton step of a backward Euler step, for the concentration and the potential of a separating alloy."""
    mesh = meshes.mesh_of(meshes.rectangle(1, 1), 0.0055, 2)
    space = ng.H1(mesh, order=1) * ng.H1(mesh, order=1)
    step, width = 2e-4, 0.012
    pattern = ng.cos(17 * ng.x) * ng.cos(23 * ng.y) + 0.7 * ng.sin(29 * ng.x + 11 * ng.y) + 0.2
    state = ng.GridFunction(space)
    state.components[0].Set(1 - 2 / (1 + ng.exp(5 * pattern)))
    (c, potential), (q, v) = space.TnT()
    conservation = (c - state.components[0]) * q + step * ng.grad(potential) * ng.grad(q)
    chemistry = (potential - c * c * c + c) * v - width**2 * ng.grad(c) * ng.grad(v)
    return meshes.newton_step(space, (conservation + chemistry) * ng.dx, state)
