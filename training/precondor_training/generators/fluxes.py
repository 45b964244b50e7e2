"""Systems on unstructured meshes whose unknowns sit on cells and facets, each with its own load."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import dd, ddot, div, dot, grad, jump, trace

from precondor.compiled.jit import Array
from precondor_training.generators import meshes
from precondor_training.generators.draws import Random, System, bordered, decades, diagonal, entries, pick

_MOST_PLATE_ROWS = 100_000  # Morley's element assembles slowly


def _source(random: Random, basis: Any) -> Array:
    field = meshes.smooth_field(random, meshes.centres(basis.mesh), 1.0)[:, None]
    source = pick(random, (np.ones_like(field), field, np.exp(8 * (field - field.max()))))
    return np.asarray(skfem.LinearForm(lambda v, _: source * v).assemble(basis))


def seepage(random: Random, n: int) -> System:
    """Darcy's law in mixed form, on the lowest Raviart-Thomas elements."""
    dimension = pick(random, (2, 3))
    mesh = meshes.unstructured(random, dimension, n / (5 if dimension == 2 else 18))
    flux = skfem.Basis(mesh, skfem.ElementTriRT0() if dimension == 2 else skfem.ElementTetRT0(), intorder=2)
    head = flux.with_element(skfem.ElementTriP0() if dimension == 2 else skfem.ElementTetP0())
    resistance = meshes.coefficient(random, mesh, pick(random, (0, 2, 4, 7)))[:, None]
    M = sp.csr_array(skfem.BilinearForm(lambda u, v, _: resistance * dot(u, v)).assemble(flux))
    B = sp.csr_array(skfem.BilinearForm(lambda u, q, _: -div(u) * q).assemble(flux, head))
    walls, along = mesh.boundary_facets(), mesh.p[0, mesh.facets].mean(axis=0)
    free = np.setdiff1d(np.arange(flux.N), walls[along[walls] > np.quantile(along[walls], pick(random, (0.1, 1)))])
    return System(bordered(M[free][:, free], B[:, free]), np.r_[np.zeros(len(free)), _source(random, head)])


def discontinuous(random: Random, n: int) -> System:
    """Convection and diffusion by discontinuous Galerkin, with upwinding and an interior penalty."""
    order, dimension, per_vertex = pick(random, ((1, 2, 6), (2, 2, 12), (2, 2, 12), (1, 3, 24)))
    mesh = meshes.unstructured(random, dimension, min(n, 150_000) / per_vertex)
    element = skfem.ElementDG({6: skfem.ElementTriP1, 12: skfem.ElementTriP2, 24: skfem.ElementTetP1}[per_vertex]())
    cells = skfem.Basis(mesh, element, intorder=2 * order)
    sides = [skfem.InteriorFacetBasis(mesh, element, side=side, intorder=2 * order) for side in (0, 1)]
    viscosity = mesh.nvertices ** (-1 / dimension) * decades(random, -3, 1)
    seed, moving = int(random.integers(2**32)), random.random() < 0.8

    def wind(basis: Any) -> Array:
        at = np.asarray(basis.global_coordinates())
        return moving * meshes.wind(np.random.default_rng(seed), at.reshape(dimension, -1)).reshape(at.shape)

    def within(u: Any, v: Any, w: Any) -> Any:
        return viscosity * dot(grad(u), grad(v)) - u * dot(w.wind, grad(v))

    def between(u: Any, v: Any, w: Any) -> Any:
        gap_u, gap_v = jump(w, u, v)
        across = dot(w.wind, w.n)
        mean_fluxes = (dot(grad(u), w.n) * gap_v + dot(grad(v), w.n) * gap_u) / 2
        upwinded = (across * u + abs(across) * gap_u) / 2 * gap_v
        return viscosity * (10 * order**2 / w.h * gap_u * gap_v - mean_fluxes) + upwinded

    def outwards(u: Any, v: Any, w: Any) -> Any:
        return (np.maximum(dot(w.wind, w.n), 0) + viscosity / w.h) * u * v

    walls = skfem.FacetBasis(mesh, element, intorder=2 * order)
    A = skfem.asm(skfem.BilinearForm(within), cells, wind=wind(cells))
    A += skfem.asm(skfem.BilinearForm(between), sides, sides, wind=wind(sides[0]))
    A += skfem.asm(skfem.BilinearForm(outwards), walls, wind=wind(walls))
    return System(A, _source(random, cells))


def cell_volumes(random: Random, n: int) -> System:
    """Finite volumes with two-point fluxes: a pressure equation, or an upwinded scalar."""
    dimension = pick(random, (2, 3))
    mesh = meshes.unstructured(random, dimension, n / (2 if dimension == 2 else 6))
    (first, second), middles, corners = mesh.f2t, meshes.centres(mesh), mesh.p[:, mesh.facets]
    inner, facets, spans = second >= 0, corners.mean(axis=1), corners[:, 1:] - corners[:, :1]
    normals = spans[::-1, 0] * [[1], [-1]] if dimension == 2 else np.cross(spans[:, 0], spans[:, 1], axis=0) / 2
    gaps = np.where(inner, middles[:, second], facets) - middles[:, first]
    normals *= np.sign((normals * (facets - middles[:, first])).sum(axis=0))
    k = meshes.coefficient(random, mesh, pick(random, (0, 0, 3)))
    conductance = np.linalg.norm(normals, axis=0) / np.linalg.norm(gaps, axis=0) * 2 / (1 / k[first] + 1 / k[second])
    conductance *= inner | (facets[0] < np.quantile(facets[0, ~inner], pick(random, (0.05, 1))))
    speed = pick(random, (0, 1, 1)) * decades(random, -1.5, 2) * mesh.nelements ** (1 / dimension)
    flow = speed * (meshes.wind(random, facets) * normals).sum(axis=0)
    out, back, count = conductance + flow.clip(0), (conductance - flow.clip(None, 0))[inner], mesh.nelements
    A = -entries(np.r_[out[inner], back], np.r_[second[inner], first[inner]], np.r_[first[inner], second[inner]], count)
    leaving = np.bincount(first, out, count) + np.bincount(second[inner], back, count)
    storage = pick(random, (0, 0, decades(random, -3, 0)))
    return System(A + diagonal(leaving * (1 + storage)), meshes.smooth_field(random, middles, 1.0) + random.normal())


def thin_plate(random: Random, n: int) -> System:
    """Kirchhoff's, on Morley's triangles, clamped all round or along one side."""
    mesh = meshes.unstructured(random, 2, min(n, _MOST_PLATE_ROWS) / 4)
    basis, poisson = skfem.Basis(mesh, skfem.ElementTriMorley(), intorder=1), random.uniform(0.1, 0.4)
    rigidity = meshes.coefficient(random, mesh, pick(random, (0, 0, 2)))[:, None]

    def bending(u: Any, v: Any, _: Any) -> Any:
        return rigidity * ((1 - poisson) * ddot(dd(u), dd(v)) + poisson * trace(dd(u)) * trace(dd(v)))

    walls, along = mesh.boundary_facets(), mesh.p[0, mesh.facets].mean(axis=0)
    held = basis.get_dofs(walls[along[walls] <= np.quantile(along[walls], pick(random, (0.2, 1, 1)))])
    A = skfem.BilinearForm(bending).assemble(basis)
    return System(*skfem.condense(A, _source(random, basis), D=held, expand=False))
