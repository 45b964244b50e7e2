"""Systems as finite-element programs assemble them on unstructured meshes, each with its own load."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from precondor.compiled.jit import Array
from precondor_training.generators import meshes
from precondor_training.generators.draws import Random, System, decades, diagonal, entries, pick, spread
from precondor_training.generators.spaces import Space

_MOST_ENTRIES = 7e6
_FEWEST_VELOCITIES = 4


class _Domain(NamedTuple):
    mesh: Any
    space: Space
    boundary: Array  # masks of the space's functions
    held: Array
    spacing: float  # between unknowns

    @property
    def axes(self) -> Array:
        return np.eye(self.space.dimension)


def _domain(random: Random, n: float, fields: float, orders: tuple[int, ...], dimension: int | None = None) -> _Domain:
    """For about n unknowns. `fields` counts those at a node, or if negative is one for each axis."""
    dimension, order = dimension or pick(random, (2, 2, 3, 3, 3)), pick(random, orders)
    order, fields = min(order, 3) if dimension == 3 else order, dimension if fields < 0 else fields
    row_length = fields * ((7, 11.5, 17, 23) if dimension == 2 else (15, 28, 47))[order - 1]
    mesh = meshes.unstructured(random, dimension, min(n, _MOST_ENTRIES / row_length) / fields / order**dimension)
    space = Space(mesh, order, hierarchical=random.random() < 0.5)
    outer = np.isin(np.arange(mesh.nvertices), mesh.boundary_nodes())
    along = mesh.p[pick(random, (0, 0, 1))]
    side = outer & (along <= np.quantile(along[outer], 0.05) + 2 * np.median(space.volumes) ** (1 / dimension))
    spacing = (space.volumes.sum() / space.size) ** (1 / dimension)
    return _Domain(mesh, space, space.within(outer), space.within(pick(random, (outer, side, side))), spacing)


def _load(random: Random, domain: _Domain) -> Array:
    """Of a source that is even, smooth or local."""
    field = meshes.smooth_field(random, meshes.centres(domain.mesh), 1.0)
    source = pick(random, (1.0, field, np.exp(8 * (field - field.max()))))
    return np.asarray(domain.space.form(source) @ domain.space.constant)


def _finished(
    random: Random, blocks: list[list[Any]], loads: list[Array], held: list[Array], at: list[Array]
) -> System:
    """Applies the boundary conditions, and numbers the fields one after another, by node, or for a narrow band."""
    A, b, fixed = sp.block_array(blocks, format="csr"), np.concatenate(loads), np.concatenate(held)
    way, numbering = random.random(), random.random()
    order = np.argsort(np.concatenate(at), kind="stable") if numbering < 0.55 else np.arange(len(b))
    if way < 0.65 and not fixed.mean() > 0.8:
        order = order[~fixed[order]]
    elif way < 0.93:
        A, b = diagonal(~fixed) @ A @ diagonal(~fixed | (way < 0.8)) + diagonal(fixed), b * ~fixed
    else:
        A = A + diagonal(fixed * abs(A).max() * decades(random, 6, 20))
    A, b = A[order][:, order], b[order]
    if numbering < 0.15:
        order = reverse_cuthill_mckee(A)
        A, b = A[order][:, order], b[order]
    return System(A, b)


def _scalar(random: Random, domain: _Domain, A: Any, held: Array | None = None) -> System:
    held = domain.held if held is None else held
    return _finished(random, [[A]], [_load(random, domain)], [held], [np.arange(len(held))])


def _skin(domain: _Domain) -> Any:
    """Stands for an integral over the boundary."""
    return diagonal(domain.boundary * domain.space.form().diagonal() / domain.spacing)


def conduction(random: Random, n: int) -> System:
    """Steady or in a time step, with inclusions or layers, and held or only cooled at the boundary."""
    domain = _domain(random, n, 1, (1, 1, 2, 2, 3, 4))
    space, conductivity = domain.space, meshes.coefficient(random, domain.mesh, pick(random, (0, 0, 0, 2, 4, 6)))
    tensor = np.diag(spread(random, space.dimension, 2 * (random.random() < 0.15)))
    A, kind = space.diffusion(conductivity, tensor), random.random()
    if kind < 0.2:
        return _scalar(random, domain, A + decades(random, -2, 2) * _skin(domain), np.zeros(space.size, bool))
    return _scalar(random, domain, A + space.form((kind < 0.4) * decades(random, -3, 1) / domain.spacing**2))


def _stiffness(random: Random, domain: _Domain) -> tuple[list[list[Any]], Any, float]:
    """Of linear elasticity: the blocks, what each diagonal one is still to gain, and the mean shear modulus."""
    space, axes = domain.space, domain.axes
    poisson = pick(random, (0.2, 0.25, 0.3, 0.3, 0.33, 0.35, 0.45, 0.499))
    shear = meshes.coefficient(random, domain.mesh, pick(random, (0, 0, 0, 2, 5))) * decades(random, 0, 11)
    pairs, count = [[space.form(shear, test, trial) for trial in axes] for test in axes], len(axes)
    blocks = [[2 * poisson / (1 - 2 * poisson) * pairs[i][j] + pairs[j][i] for j in range(count)] for i in range(count)]
    return blocks, space.diffusion(shear), shear.mean()


def _loaded(random: Random, domain: _Domain, blocks: list[list[Any]], own: Any) -> System:
    count = len(blocks)
    for i in range(count):
        blocks[i][i] = blocks[i][i] + own
    loads = list(random.normal(size=(count, 1)) * _load(random, domain))
    return _finished(random, blocks, loads, [domain.held] * count, [np.arange(domain.space.size)] * count)


def solids(random: Random, n: int) -> System:
    """Linear elasticity: of metal or rubber, of one material or several, at rest or in a time step."""
    domain = _domain(random, n, -1, (1, 1, 1, 2, 2, 2, 3))
    blocks, own, shear = _stiffness(random, domain)
    inertia = pick(random, (0, 0, 0, 1)) * decades(random, -3, 0) * shear / domain.spacing**2
    return _loaded(random, domain, blocks, own + domain.space.form(inertia))


def vibration(random: Random, n: int) -> System:
    """K - ω²M of a solid, from below its first resonance to ten unknowns a wave, and often with damping."""
    domain = _domain(random, 0.6 * n, -1, (1, 1, 2))
    blocks, own, shear = _stiffness(random, domain)
    wavenumber = 2 * math.pi / domain.spacing / decades(random, 1, 3)
    mass, loss = domain.space.form(shear * wavenumber**2), 1j * decades(random, -2.5, -0.7)
    of_stiffness, of_mass = pick(random, ((1, 1), (1, 1), (1 + loss, 1), (1 + loss, 1 - loss)))
    blocks = [[of_stiffness * block for block in row] for row in blocks]
    return _loaded(random, domain, blocks, of_stiffness * own - of_mass * mass)


def sound(random: Random, n: int) -> System:
    """Helmholtz's equation, between walls that absorb or reflect."""
    domain = _domain(random, n, 1, (1, 2, 2, 3))
    space, k = domain.space, 2 * math.pi / domain.spacing / decades(random, 0.8, 2)
    A = space.diffusion() - space.form(k**2 * meshes.coefficient(random, domain.mesh, pick(random, (0, 0, 0.5))))
    if random.random() < 0.7:
        A = A - 1j * k * decades(random, -1.5, 0) * _skin(domain)
    return _scalar(random, domain, A, domain.held & (random.random() < 0.3))


def _carried(random: Random, domain: _Domain, wind: Array, peclet: float) -> Any:
    """Convection and diffusion, with streamline diffusion wherever Galerkin's method would oscillate."""
    space = domain.space
    streamline = domain.spacing / 2 * (peclet > 3 or random.random() < 0.3)
    return space.diffusion(domain.spacing / peclet) + space.form(trial=wind) + space.form(streamline, wind, wind)


def plume(random: Random, n: int) -> System:
    domain = _domain(random, n, 1, (1, 1, 2, 3))
    A = _carried(random, domain, meshes.wind(random, meshes.centres(domain.mesh)), decades(random, -1.5, 2))
    return _scalar(random, domain, A + domain.space.form(pick(random, (0, decades(random, -2, 0))) / domain.spacing))


def species(random: Random, n: int) -> System:
    """A time step of several substances that are carried along and turn into one another."""
    count = int(random.integers(2, 5))
    domain = _domain(random, n, count, (1, 1, 2))
    space, wind = domain.space, pick(random, (0.01, 1)) * meshes.wind(random, meshes.centres(domain.mesh))
    rates = spread(random, (count, count), pick(random, (1, 4))) * (random.random((count, count)) < 0.7)
    rates = np.diag(rates.sum(axis=0) + decades(random, -3, 0)) - rates
    local = space.form(meshes.coefficient(random, domain.mesh, 1) * decades(random, -2, 1) / domain.spacing)
    blocks = [[rate * local for rate in row] for row in rates]
    for i in range(count):
        blocks[i][i] += _carried(random, domain, wind, decades(random, -1.5, 1))
    loads = list(random.random((count, 1)) * _load(random, domain))
    return _finished(random, blocks, loads, [domain.held] * count, [np.arange(space.size)] * count)


def viscous_flow(random: Random, n: int) -> System:
    """Stokes, Picard or Newton, on Taylor-Hood elements or on equal orders with a stabilised pressure."""
    domain = _domain(random, 0.85 * n, -1, (1, 2, 2, 2))
    space, axes, pressure = domain.space, domain.axes, Space(domain.mesh, 1)
    middles, peclet = meshes.centres(domain.mesh), pick(random, (0, 1, 1)) * decades(random, -1.3, 0.7)
    viscosity, count = decades(random, -3, 0), len(axes)
    speed, newton = peclet * viscosity / domain.spacing, peclet > 0 and random.random() < 0.5
    own = space.diffusion(viscosity) + space.form(speed, trial=meshes.wind(random, middles))
    own += space.form(pick(random, (0, 0, 1)) * decades(random, -2, 1) * viscosity / domain.spacing**2)
    blocks = [
        [space.form(speed * meshes.smooth_field(random, middles)) if newton else None for _ in axes] for _ in axes
    ]
    divergence = [-pressure.form(trial=axis, trial_space=space) for axis in axes]
    for i, row in enumerate(blocks):
        row[i] = own + row[i] if newton else own
        row.append(divergence[i].T)
    corner = pressure.diffusion(-0.1 * domain.spacing**2 / viscosity) if space.order == 1 else None
    held = domain.boundary & (space.points[0] < np.quantile(space.points[0], 0.95))
    # A ragged boundary leaves some pressures with too few free velocities to determine them.
    loose = (sum(abs(each) > 0 for each in divergence) @ (~held * 1.0) < _FEWEST_VELOCITIES) & (corner is None)
    loads = [*(_load(random, domain) for _ in axes), np.zeros(pressure.size)]
    at = [space.anchors] * count + [pressure.anchors] if random.random() < 0.4 else None
    at = at or [np.arange(space.size)] * count + [space.size + np.arange(pressure.size)]
    return _finished(random, [*blocks, [*divergence, corner]], loads, [held] * count + [loose], at)


def steering(random: Random, n: int) -> System:
    """The KKT system of heating a body to a target, early or late in an interior-point method."""
    domain = _domain(random, n, 3, (1,), pick(random, (2, 2, 3)))
    space, size = domain.space, domain.space.size
    M = space.form(domain.spacing**-space.dimension)
    K = space.diffusion(domain.spacing**-space.dimension) + diagonal(domain.held * 1.0 / domain.spacing**2)
    lateness, weight = pick(random, (0, 3, 8)), decades(random, -7, -2)
    active = (meshes.smooth_field(random, space.points) > 0.7 for _ in "yu")
    state, control = (diagonal(0.01 * lateness * 10.0 ** np.where(each, lateness, -lateness)) for each in active)
    scale = pick(random, (1, domain.spacing**2))
    blocks = [[M + state, None, scale * K], [None, weight * M + control, -scale * M], [scale * K, -scale * M, None]]
    loads = [_load(random, domain), np.zeros(size), np.zeros(size)]
    return _finished(random, blocks, loads, [np.zeros(size, bool)] * 3, [np.arange(size)] * 3)


def smoothing(random: Random, n: int) -> System:
    """The normal equations of fitting a smooth field to scattered readings."""
    domain = _domain(random, n, 1, (1,), pick(random, (2, 2, 3)) if n < 40_000 else 2)
    space = domain.space
    areas = space.form() @ space.constant
    root = space.diffusion() + diagonal(areas / (domain.spacing * decades(random, 0.3, 2)) ** 2)
    prior = root @ diagonal(1 / areas) @ root
    count = 3 + int(space.size * decades(random, -2.5, 0))
    corners = domain.mesh.t[:, random.integers(domain.mesh.nelements, size=count)].T
    shares = random.dirichlet(np.ones(corners.shape[1]), count).ravel()
    stations = entries(shares, np.repeat(np.arange(count), corners.shape[1]), corners.ravel(), count, space.size)
    precision = prior.diagonal().mean() * decades(random, -4, 2)
    readings = stations @ meshes.smooth_field(random, space.points) + random.normal(0, 0.1, count)
    return System(prior + precision * stations.T @ stations, precision * stations.T @ readings)
