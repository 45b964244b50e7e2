"""Systems on graphs: a power grid, a circuit and a Markov chain."""

import numpy as np
import pandapower.networks
import scipy.sparse as sp
from pandapower.converter.pypower import to_ppc
from pandapower.pf.create_jacobian import create_jacobian_matrix, get_fastest_jacobian_function
from pandapower.pypower.bustypes import bustypes
from pandapower.pypower.idx_brch import branch_cols
from pandapower.pypower.idx_gen import GEN_BUS, VG
from pandapower.pypower.makeSbus import makeSbus
from pandapower.pypower.makeYbus import makeYbus
from scipy.sparse.linalg import spsolve

from benchmarks.applications.catalogue import System
from precondor.compiled.jit import Array


def newton_steps(loads: list[float]) -> list[System]:
    """From a flat start, on the European grid of 9,241 buses. Each step has its own factor on all the powers."""
    case = to_ppc(pandapower.networks.case9241pegase(), init="flat")
    base, buses, generators = case["baseMVA"], case["bus"], case["gen"]
    # The export drops the columns for asymmetry and shunt conductance, without which makeYbus fails.
    branches = np.pad(case["branch"], ((0, 0), (0, branch_cols - case["branch"].shape[1])))
    admittance = makeYbus(base, buses, branches)[0].tocsr()
    slack, pv, pq = bustypes(buses, generators)
    turning = np.r_[pv, pq]
    place = np.zeros(len(buses), int)
    place[turning] = np.arange(len(turning))
    angle, size = np.zeros(len(buses)), np.ones(len(buses))
    size[generators[:, GEN_BUS].real.astype(int)] = generators[:, VG].real
    kernel = get_fastest_jacobian_function(turning, pq, numba=True, dist_slack=False)
    steps = []
    for load in loads:
        voltage = size * np.exp(1j * angle)
        mismatch = load * makeSbus(base, buses, generators) - voltage * np.conj(admittance @ voltage)
        jacobian = create_jacobian_matrix(
            admittance, voltage, slack, turning, turning, pq, kernel, place,
            len(slack), len(pv), len(pq), True, None, False,
        )  # fmt: skip
        steps.append(System(jacobian, np.r_[mismatch[turning].real, mismatch[pq].imag]))
        step = spsolve(*steps[-1])
        angle[turning] += step[: len(turning)]
        size[pq] += step[len(turning) :]
    return steps


def power_flow() -> System:
    return newton_steps([1.0] * 2)[-1]


def _incidence(first: Array, second: Array, nodes: int) -> sp.csr_array:
    """One row for each branch. The node of number `nodes` is the ground, which has no column."""
    rows = np.tile(np.arange(len(first)), 2)
    signs = np.repeat([1.0, -1.0], len(first))
    return sp.csr_array((signs, (rows, np.r_[first, second])), shape=(len(first), nodes + 1))[:, :nodes]


def circuit() -> System:
    """A time step of modified nodal analysis: inverters at their operating points, on a supply mesh with pads.

    The pads' voltage sources give zeros on the diagonal, and the transistors make the matrix unsymmetric.
    """
    random, side, gates, step = np.random.default_rng(0), 120, 30_000, 1e-11
    mesh = np.arange(side**2).reshape(side, side)
    outputs, wires = side**2 + np.arange(gates), side**2 + gates + np.arange(gates)
    nodes = ground = side**2 + 2 * gates
    grounds = np.full(gates, ground)
    # A gate is driven through a wire by one that was placed shortly before it, as after placement and routing.
    supplies = np.sort(random.integers(side**2, size=gates))
    inputs = wires[(np.arange(gates) - random.geometric(0.05, gates)) % gates]

    def branches(first: Array, second: Array, typical: float, across: tuple[Array, Array] | None = None) -> sp.sparray:
        conductance = sp.diags_array(typical * random.lognormal(0, 0.7, len(first)))
        return _incidence(first, second, nodes).T @ conductance @ _incidence(*(across or (first, second)), nodes)

    rails = branches(np.r_[mesh[1:].ravel(), mesh[:, 1:].ravel()], np.r_[mesh[:-1].ravel(), mesh[:, :-1].ravel()], 5.0)
    channels = branches(outputs, supplies, 1e-4) + branches(outputs, grounds, 1e-4) + branches(outputs, wires, 1e-2)
    gains = branches(outputs, grounds, 1e-4, (inputs, grounds)) + branches(outputs, supplies, 1e-4, (inputs, supplies))
    capacitors = branches(wires, grounds, 5e-15 / step) + branches(inputs, outputs, 2e-16 / step)
    pads = mesh[10::20, 10::20].ravel()
    sources = _incidence(pads, np.full(len(pads), ground), nodes)
    A = sp.block_array([[rails + channels + gains + capacitors, sources.T], [sources, None]])
    before = np.r_[np.ones(side**2), np.tile(random.integers(2, size=gates), 2)]
    return System(A, np.r_[(capacitors + gains) @ before, np.ones(len(pads))])


def queues() -> System:
    """The balance equations of three finite queues in a row, with the empty state's probability fixed at one."""
    shape = np.array([64, 32, 16])
    states = np.indices(shape).reshape(3, -1)
    moves = (((1, 0, 0), 0.9), ((-1, 1, 0), 1.0), ((0, -1, 1), 1.05), ((0, 0, -1), 1.0), ((1, 0, -1), 0.05))
    rates = sp.csr_array((states.shape[1],) * 2)
    for move, rate in moves:
        after = states + np.array(move)[:, None]
        allowed = np.flatnonzero(((after >= 0) & (after < shape[:, None])).all(axis=0))
        places = allowed, np.ravel_multi_index(after[:, allowed], shape)
        rates += sp.csr_array((np.full(len(allowed), rate), places), shape=rates.shape)
    balance = (sp.diags_array(rates.sum(axis=1)) - rates).T.tocsr()
    return System(balance[1:, 1:], -balance[1:, [0]].toarray().ravel())
