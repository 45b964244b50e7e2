"""Systems of the kinds on which users have seen the bare call lose."""

from typing import Any

import ngsolve as ng
import numpy as np
import scipy.sparse as sp
from netgen import occ

from benchmarks.applications.assembly import meshes
from benchmarks.applications.assembly.elasticity import strain_energy
from benchmarks.applications.catalogue import System
from benchmarks.harness import laplacian
from precondor.compiled.jit import Array


def shaken_bracket() -> tuple[Any, Any, Array]:
    """K, M and a load, of a drilled steel block whose first resonance is near 280 Hz."""
    block = meshes.box((0.8, 0.3, 0.2)) - occ.Cylinder((0.5, 0.15, 0), occ.Z, r=0.07, h=0.2)
    space = ng.VectorH1(meshes.mesh_of(block, 0.017), order=1, dirichlet="left")
    u, v = space.TnT()
    K, load = meshes.assembled(space, strain_energy(u, v, 210e9, 0.3), ng.CF((0, 1e5, 1e5)) * v * ng.ds("right"))
    return K, meshes.assembled(space, 7850 * u * v * ng.dx).A, load


def damped3d() -> System:
    K, M, load = shaken_bracket()
    return System((1 + 0.02j) * K - (2 * np.pi * 4000) ** 2 * M, load)


def resistors3d() -> System:
    """A cubic lattice with log-normal conductances, and a current from one corner to the grounded opposite one."""
    links = sp.triu(laplacian(55, 3), 1, format="csr")
    links.data = np.random.default_rng(0).lognormal(0, 2, links.nnz)
    links = links + links.T
    A = sp.csr_array(sp.diags_array(links.sum(axis=1)) - links)[:-1, :-1]
    return System(A, np.eye(1, A.shape[0])[0])


def poisson3d() -> System:
    return System(laplacian(100, 3), np.ones(100**3))
