"""Multigrid's parts against SciPy and pyamg, and the whole on the kinds of system that it is meant for."""

import numpy as np
import pyamg
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
import skfem
from skfem.models.elasticity import lame_parameters, linear_elasticity

import precondor
from precondor.compiled.small import side
from precondor.compiled.sparse import rows_of
from precondor.compiled.team import Team
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.matrix.canonical import as_matrix
from precondor.multigrid import aggregation, classical
from precondor.multigrid.blocks import Blocks, adjoint_of, diagonal_of
from precondor.multigrid.coarsening import Grid
from precondor.multigrid.components import components_of
from precondor.multigrid.crew import Crew
from precondor.multigrid.low_order import low_order
from precondor.multigrid.products import galerkin, product
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate
from tests import meshes, systems
from tests.test_stages import assert_adjoint


def blocks_of(A, tall=1, wide=1):
    A = sp.bsr_array(A, blocksize=(tall, wide))
    indices = (part.astype(np.uint32) for part in (A.indptr, A.indices))
    return Blocks(*indices, A.data.ravel().copy(), A.shape[1] // wide, side(tall), side(wide))


def dense(matrix):
    shape = matrix.nodes * len(matrix.tall), matrix.span * len(matrix.wide)
    return sp.bsr_array((matrix.stacked, matrix.columns, matrix.starts), shape=shape).toarray()


def grid_of(A):
    return Grid(matrix := blocks_of(A), diagonal_of(matrix), None)


def steps(A, name="amg_sa+cg", **options):
    """To an x that agrees with SuperLU's."""
    b = np.ones(A.shape[0])
    solution = precondor.solve(A, b, preconditioner=name, **options)
    exact = spla.spsolve(A.tocsc(), b)
    assert systems.residual(A, solution.x, b) <= 1.01e-8
    assert np.abs(solution.x - exact).max() < 1e-5 * np.abs(exact).max()
    return solution.iterations


@pytest.mark.parametrize(("size", "modes", "dtype"), [(1, 1, float), (1, 1, complex), (3, 6, float)])
@pytest.mark.parametrize("threads", [1, 3])
def test_products_agree_with_dense_ones_in_any_number_of_pieces(size, modes, dtype, threads):
    random, crew = np.random.default_rng(0), Crew(threads, Budget())
    for nodes, coarse, density in ((40, 9, 0.1), (25, 25, 0.6), (7, 1, 0.02)):
        A, P = (
            sp.random_array((nodes * size, width), density=density / size, random_state=random, dtype=dtype)
            for width in (nodes * size, coarse * modes)
        )
        matrix, prolong = blocks_of(A, size, size), blocks_of(P, size, modes)
        np.testing.assert_allclose(dense(product(matrix, prolong, crew)), (A @ P).toarray(), atol=1e-12)
        coarse_matrix = galerkin(adjoint_of(prolong), matrix, prolong, crew)
        np.testing.assert_allclose(dense(coarse_matrix), (P.conj().T @ A @ P).toarray(), atol=1e-11)


def test_the_coarsenings_of_a_grid_are_pyamgs():
    A, crew = systems.poisson(18), Crew(1, Budget())
    graph = sp.csr_array(A - sp.diags_array(A.diagonal()))
    joined = aggregation.coarsen(0.3, False, grid_of(A), None, crew)
    theirs, roots = pyamg.aggregation.standard_aggregation(graph)
    assert joined.prolong.span == len(roots)
    assert np.array_equal(joined.choice[roots], theirs.tocsr().indices[roots])
    split = classical.coarsen(0.3, grid_of(A), None, crew)
    kept = (split.choice >= 0).astype(np.int32)
    assert kept.sum() == pyamg.classical.split.RS(graph).sum()
    weights = pyamg.classical.interpolate.classical_interpolation(A, sp.csr_array(graph), kept)
    np.testing.assert_allclose(dense(split.prolong), weights.toarray(), atol=1e-14)


@pytest.mark.parametrize(
    ("name", "theirs"), [("amg_sa", pyamg.smoothed_aggregation_solver), ("amg_rs", pyamg.ruge_stuben_solver)]
)
def test_on_a_shuffled_mesh_it_takes_about_as_many_steps_as_pyamg_with_twice_the_smoothing(name, theirs):
    A, residuals = meshes.heat(skfem.ElementTriP1(), 70, 70)[0], []
    theirs(A).solve(np.ones(A.shape[0]), tol=1e-8, accel="cg", residuals=residuals)
    assert steps(A, f"{name}+cg") <= len(residuals) + 3


def test_a_jump_of_eight_orders_and_rows_in_any_units_survive_single_precision():
    inside = np.add.outer(*[np.abs(np.arange(60) - 30)] * 2).ravel() < 12
    edges = sp.triu(systems.poisson(60), 1).tocoo()
    edges.data *= np.where(inside[edges.row] & inside[edges.col], 1e8, 1.0)
    A = sp.csr_array(edges + edges.T)
    A = A + sp.diags_array(systems.poisson(60).sum(axis=1) - A.sum(axis=1))
    solution = precondor.solve(A, np.ones(3600), candidates=["amg_sa+cg"])
    exact = precondor.solve(A, np.ones(3600), candidates=["lu"], policy="accuracy").x
    assert np.abs(solution.x - exact).max() < 1e-5 * exact.max()
    assert solution.iterations < 45
    apart = sp.block_diag([systems.poisson(20), 1e-90 * systems.poisson(20)], format="csr")
    M = precondor.preconditioner(apart, "amg_sa")
    np.testing.assert_allclose(*(M @ (apart @ np.ones(800))).reshape(2, -1), rtol=0.2)


def numberings(solid):
    by_field = np.argsort(solid.components, kind="stable")
    on_rollers = np.flatnonzero((solid.points[:, 1] > 0) | (solid.components != 1))
    rolling = solid.taking(on_rollers)
    yield from (solid, solid.taking(by_field), rolling, rolling.taking(np.argsort(rolling.components, kind="stable")))


@pytest.mark.parametrize("which", range(4))
def test_components_are_found_by_node_by_field_and_on_rollers(which):
    solid = list(numberings(meshes.beam(16, 5, 5)))[which]
    size, slots = components_of(rows_of(solid.A), as_matrix(solid.A).traits.block_size)
    assert size == 3
    assert np.array_equal(slots % 3, solid.components)
    assert len(np.unique(np.column_stack([slots // 3, solid.points]), axis=0)) == len(np.unique(slots // 3))
    assert 576 <= slots.max() // 3 + 1 < 600  # a node whose zeros were dropped may be split
    assert steps(solid.A) <= 1.3 * steps(solid.A, near_null=solid.rigid_body_modes) <= 40


def test_fields_are_found_without_their_stored_zeros_unless_nothing_couples_them():
    P = systems.poisson(12)
    coupled = sp.csr_array(sp.block_array([[P, 0.2 * sp.triu(P)], [0.2 * sp.tril(P), P]]))
    coupled = sp.csr_array(coupled + sp.block_array([[None, 0.1 * sp.tril(P, -1)], [0.1 * sp.triu(P, 1), None]]))
    coupled.data[coupled.indptr[:-1:7]] = 0
    coupled.eliminate_zeros()
    size, slots = components_of(rows_of(coupled.sorted_indices()), 1)
    assert (size, slots[[0, 1, 144, 145]].tolist()) == (2, [0, 2, 1, 3])
    apart = sp.csr_array(sp.kron(P, np.eye(2), format="bsr"))
    assert apart.nnz == 4 * P.nnz
    assert components_of(rows_of(apart), 1).size == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_slender_beam_needs_no_hints(sign, monkeypatch):
    solid = meshes.beam(60, 3, 3)
    A, b = sign * solid.A, 1.0 * (solid.components == 2)
    options = {"preconditioner": "amg_sa+cg", "rtol": 1e-6}
    bare, told = (precondor.solve(A, b, near_null=modes, **options) for modes in (None, solid.rigid_body_modes))
    monkeypatch.setattr("precondor.multigrid.rotations.places", lambda *_: None)
    assert bare.iterations <= 1.5 * told.iterations < 0.6 * precondor.solve(A, b, **options).iterations
    assert systems.residual(A, bare.x, b) <= 1.01e-6


def test_modes_that_repeat_or_vanish_do_no_harm():
    solid = meshes.beam(16, 5, 5)
    modes = solid.rigid_body_modes
    modes[:, 4], modes[:, 5] = modes[:, 3], 0
    assert steps(solid.A, near_null=modes) < 80


@pytest.mark.parametrize(
    ("element", "cells", "most"),
    [
        (skfem.ElementTriP2(), (20, 20), 16),
        (skfem.ElementTetP2(), (6, 6, 6), 18),
        (skfem.ElementTriP3(), (14, 14), 30),
        (skfem.ElementTriMini(), (25, 25), 18),  # hierarchical: a bubble on top of each triangle
    ],
)
def test_the_first_coarse_level_of_a_higher_order_is_its_vertices(element, cells, most):
    A, at_vertices = meshes.heat(element, *cells)
    found = np.isin(np.arange(A.shape[0]), low_order(grid_of(A), Budget()).choice)
    assert np.mean(found != at_vertices) < 0.01
    assert steps(A) <= most


def test_quadratic_elements_give_the_matrix_of_linear_ones():
    (A, _), (linear, _) = (meshes.heat(element, 12, 12) for element in (skfem.ElementTriP2(), skfem.ElementTriP1()))
    transfer = low_order(grid_of(A), Budget())
    P = dense(transfer.prolong)
    inner = np.flatnonzero(np.diff(linear.indptr)[transfer.choice] == 7)
    assert len(inner) > 90
    expected = linear.toarray()[np.ix_(transfer.choice, transfer.choice)]
    gaps = np.abs(P.T @ A @ P - expected)[np.ix_(inner, inner)]
    assert np.count_nonzero(gaps > 1e-12) <= 1  # beside a corner, which its neighbours cover
    assert low_order(grid_of(linear), Budget()) is None


def test_a_quadratic_solid_on_a_regular_mesh_is_not_taken_for_hierarchical():
    mesh = skfem.MeshTet.init_tensor(*(np.arange(count + 1.0) for count in (8, 4, 4)))
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP2()), intorder=2)
    A = sp.csr_array(linear_elasticity(*lame_parameters(1.0, 0.3)).assemble(basis))
    free = np.flatnonzero(basis.doflocs[0] > 0)
    assert steps(A[free][:, free]) <= 40


def circling(m, peclet):
    """Upwind finite volumes in a closed eddy."""
    y, x = (np.indices((m, m)).reshape(2, -1) + 0.5) * 2 / m - 1
    east, north = peclet * 2 * y * (1 - x**2), -peclet * 2 * x * (1 - y**2)
    behind, ahead = systems.line(m, -1, 1, 0), systems.line(m, 0, 1, -1)
    A, eye = systems.poisson(m), sp.eye_array(m)
    for wind, difference in ((east, behind), (-east, ahead)):
        A = A + sp.diags_array(wind.clip(0)) @ sp.kron(eye, difference)
    for wind, difference in ((north, behind), (-north, ahead)):
        A = A + sp.diags_array(wind.clip(0)) @ sp.kron(difference, eye)
    return sp.csr_array(A)


@pytest.mark.parametrize("peclet", [0.1, 3, 100])
@pytest.mark.parametrize("turn", [lambda A: A, lambda A: sp.csr_array(-A.T)], ids=["rows", "columns"])
def test_a_circling_flow_takes_few_steps_however_strong(peclet, turn):
    assert steps(turn(circling(100, peclet)), "amg_sa") <= 30


@pytest.mark.parametrize("kind", ["flow", "solid", "mesh"])
def test_a_team_gives_a_repeatable_cycle_with_an_adjoint(kind):
    A = {
        "flow": lambda: circling(130, 5),
        "solid": lambda: meshes.beam(16, 5, 5).A,
        "mesh": lambda: meshes.heat(skfem.ElementTriP1(), 110, 110)[0],
    }[kind]()
    team, b = Team(3), np.ones(A.shape[0])
    first, second = (candidate("amg_sa").build(Setup(as_matrix(A), Budget(), team)) for _ in range(2))
    assert_adjoint(first)
    with team.at_work():
        shared = first.inverse(b)
    assert np.array_equal(shared, second.inverse(b))
    exact = spla.spsolve(A.tocsc(), b)
    assert np.linalg.norm(shared - exact) < 0.8 * np.linalg.norm(exact)


@pytest.mark.parametrize("name", ["amg_sa", "amg_rs"])
def test_new_values_keep_the_coarsening_until_they_have_drifted(name, monkeypatch):
    module, kernel = {"amg_sa": (aggregation, "_aggregate"), "amg_rs": (classical, "_split")}[name]
    calls, choose = [], getattr(module, kernel)
    monkeypatch.setattr(module, kernel, lambda *given: calls.append(1) or choose(*given))
    A, analyses = meshes.heat(skfem.ElementTriP1(), 30, 30)[0], {}
    first, b = as_matrix(A, copy=True), np.ones(A.shape[0])

    def applied(B):
        calls.clear()
        matrix = as_matrix(B, copy=True, after=first)
        return candidate(name).build(Setup(matrix, Budget(), analyses=analyses)).inverse(b)

    before = applied(A)
    assert calls
    np.testing.assert_allclose(16 * applied(16 * A), before, rtol=1e-12)
    assert not calls
    applied(A + sp.diags_array(100.0 * (np.arange(len(b)) % 2)))
    assert calls
    applied(A), applied(sp.csr_array(A @ A))
    assert calls


@pytest.mark.parametrize("name", ["amg_sa", "amg_rs"])
def test_a_hub_cannot_make_the_set_up_run_past_its_limits(name):
    n = 90**2
    spokes = sp.coo_array((np.full(n, -1.0), (np.arange(n), np.arange(n) % 3)), shape=(n, n))
    A = sp.csr_array(systems.poisson(90) + spokes + spokes.T)
    A = A + sp.diags_array(np.abs(A).sum(axis=1) - 2 * A.diagonal() + 1e-3)
    whole = Budget()
    candidate(name).build(Setup(as_matrix(A), whole))
    with pytest.raises(Halt) as halt:
        candidate(name).build(Setup(as_matrix(A), part := Budget(work_limit=whole.work / 4)))
    assert halt.value.status == Status.ABANDONED
    assert part.work < whole.work
    assert steps(A, name) < 40


def test_an_error_in_a_thread_reaches_the_caller_and_no_thread_is_needed(monkeypatch):
    crew = Crew(3, Budget())
    with pytest.raises(ZeroDivisionError):
        crew.together([lambda: 1, lambda: 1 / 0, lambda: 3])
    with pytest.raises(IndexError):
        crew.together([lambda: [][0], lambda: 2])

    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("threading.Thread.start", refuse)
    assert crew.together([lambda: 1, lambda: 2, lambda: 3]) == [1, 2, 3]


@pytest.mark.parametrize("name", ["amg_sa", "amg_rs"])
def test_random_patterns_give_a_linear_operator_with_an_adjoint(name):
    for seed in range(25):
        random = np.random.default_rng(seed)
        n = int(random.integers(1, 900))
        A = sp.random_array((n, n), density=min(random.uniform(0, 9) / n, 1), random_state=random, format="csr")
        A = -(A + A.T) if seed % 2 else -A
        A = sp.csr_array(A + sp.diags_array(np.abs(A).sum(axis=1) + 0.01))
        assert_adjoint(candidate(name).build(Setup(as_matrix(A), Budget())))
        assert steps(A, name) <= 30
