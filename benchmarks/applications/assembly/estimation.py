"""Normal equations from robotics and from spatial statistics."""

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.models import laplace, unit_load

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System
from precondor.compiled.jit import Array


def _city_walk(poses: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Positions, as complex numbers, and headings of a robot on streets that cross every five steps."""
    positions, directions = [0j], [1 + 0j]
    while len(positions) < poses:
        direction = directions[-1] * random.choice([1, 1, 1j, -1j])
        ahead = positions[-1] + 5 * direction
        if max(abs(ahead.real), abs(ahead.imag)) <= 125:
            positions += [positions[-1] + step * direction for step in range(1, 6)]
            directions += [direction] * 5
    return np.array(positions[:poses]), np.angle(directions[:poses])


def _loop_closures(positions: Array, random: np.random.Generator) -> list[tuple[int, int]]:
    """A place is recognised, more often than not, from one of the earlier visits to it."""
    visits: dict[complex, list[int]] = {}
    closures = []
    for pose, position in enumerate(positions):
        earlier = visits.setdefault(position, [])
        if earlier and random.random() < 0.6:
            closures.append((random.choice(earlier), pose))
        earlier.append(pose)
    return closures


def pose_graph() -> System:
    """The first Gauss-Newton step of planar SLAM, from dead reckoning, with the first pose held."""
    poses, random = 30_000, np.random.default_rng(0)
    positions, headings = _city_walk(poses, random)
    i, j = np.array([(pose, pose + 1) for pose in range(poses - 1)] + _loop_closures(positions, random)).T
    deviations = np.array([0.03, 0.03, 0.002])
    noise = deviations * random.standard_normal((len(i), 3))
    shifts = (positions[j] - positions[i]) * np.exp(-1j * headings[i]) + noise[:, 0] + 1j * noise[:, 1]
    turns = headings[j] - headings[i] + noise[:, 2]

    headings = np.r_[0, np.cumsum(turns[: poses - 1])]
    positions = np.r_[0, np.cumsum(shifts[: poses - 1] * np.exp(1j * headings[:-1]))]
    back = np.exp(-1j * headings[i])
    seen = (positions[j] - positions[i]) * back
    twist = np.angle(np.exp(1j * (headings[j] - headings[i] - turns)))
    errors = np.c_[(seen - shifts).real, (seen - shifts).imag, twist] / deviations

    c, s, zero, one = back.real, back.imag, np.zeros(len(i)), np.ones(len(i))
    by_first = np.array([[-c, s, seen.imag], [-s, -c, -seen.real], [zero, zero, -one]])
    by_second = np.array([[c, -s, zero], [s, c, zero], [zero, zero, one]])
    blocks = np.stack([by_first, by_second]).transpose(3, 0, 1, 2).reshape(-1, 3, 3) / deviations[:, None]
    J = sp.bsr_array((blocks, np.c_[i, j].ravel(), 2 * np.arange(len(i) + 1))).tocsr()[:, 3:]
    return System(J.T @ J, -(J.T @ errors.ravel()))


def random_field() -> System:
    """Kriging with a Matérn field as a Markov field on a mesh: the posterior's precision, for its mean."""
    random, reach, noise = np.random.default_rng(0), 0.2, 0.1
    mesh = meshes.for_skfem(meshes.mesh_of(meshes.disc(0, 0, 1), 0.0085, 2))
    basis = skfem.Basis(mesh, skfem.ElementTriP1())
    areas, kappa_squared = unit_load.assemble(basis), 8 / reach**2
    root = sp.diags_array(kappa_squared * areas) + laplace.assemble(basis)
    prior = root @ sp.diags_array(1 / areas) @ root / (4 * np.pi * kappa_squared)
    corners = mesh.t[:, random.integers(mesh.nelements, size=3000)].T
    weights = random.dirichlet(np.ones(3), len(corners))
    stations = sp.csr_array(
        (weights.ravel(), corners.ravel(), 3 * np.arange(len(corners) + 1)), (len(corners), basis.N)
    )
    x, y = (stations @ mesh.p.T).T
    readings = np.sin(5 * x) * np.cos(3 * y + x**2) + noise * random.standard_normal(len(x))
    return System(prior + stations.T @ stations / noise**2, stations.T @ readings / noise**2)
