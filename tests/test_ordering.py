"""Fill-reducing orders, against SuperLU's and against elimination on a dense pattern."""

import contextlib
import itertools
import threading

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

from precondor.compiled.sparse import rows_of
from precondor.cost.budget import Budget
from precondor.errors import Halt
from precondor.factor import dissection
from precondor.factor.dissection import Dissection
from precondor.factor.graph import Subgraphs, compressed, graph_of
from precondor.factor.ordering import MinimumDegree
from precondor.factor.search import OrderSearch
from precondor.factor.separator import SEPARATOR, separate
from precondor.factor.tree import tree_of
from tests import systems

DEAR = 1e4  # a multiplication's work, at which even small graphs are dissected


def fill(A, order):
    lu = spla.splu(sp.csc_array(A), order, diag_pivot_thresh=0, options={"SymmetricMode": True})
    return lu.L.nnz + lu.U.nnz - A.shape[0]


def run(search):
    while not search.finished:
        search.advance(Budget())
    return search


def ordered(A, symmetric=True):
    ordering = run(MinimumDegree(graph_of(rows_of(A)) if symmetric else rows_of(A), Budget()))
    assert sorted(ordering.order_found) == list(range(A.shape[0]))
    return ordering.order_found, ordering.estimate


def graph(A):
    return graph_of(rows_of(sp.csr_array(A).sorted_indices()))


def searched(A, **options):
    return run(OrderSearch(graph(A), Budget(), **options))


def by_fill(A):
    small = compressed(graph(A)).graph
    return tree_of(small, run(MinimumDegree(small, Budget(), by_fill=True)).order_found).estimate


def edges(n, ends, other_ends):
    return sp.csr_array((np.ones(len(ends)), (ends, other_ends)), shape=(n, n))


def bricks(m):
    return sp.kron(sp.kron(systems.line(m), systems.line(m)), systems.line(m), format="csr")


def awkward(n=3000):
    random, later = np.random.default_rng(0), np.arange(1, n)
    return {
        "empty": sp.csr_array((n, n)),
        "one": sp.eye_array(1),
        "path": systems.line(n),
        "star": edges(n, later, 0 * later),
        "stars": edges(n, later, later % 20),
        "tree": edges(n, later, random.integers(0, later)),
        "clique": np.ones((300, 300)),
        "bipartite": np.kron([[0, 1], [1, 0]], np.ones((99, 99))),
        "all dense": np.kron([[0, 1], [1, 0]], np.ones((300, 300))),
        "pairs": edges(n, later, later ^ 1),
        "pieces": sp.block_diag([sp.eye_array(900), systems.poisson3d(9), *[systems.poisson(5)] * 40]),
        "expander": edges(n, *random.integers(0, n, (2, 2 * n))),
        "power law": edges(n, *(n * random.random((2, 3 * n)) ** 3).astype(int)),
        "bordered": systems.poisson(50) + edges(2500, np.arange(2500), np.full(2500, 7)),
    }


AWKWARD = awkward()


def random_pattern(seed, most=500):
    """Some have a dense border, and some have twins."""
    random = np.random.default_rng(seed)
    n = int(random.integers(1, most))
    A = sp.random_array((n, n), density=10 ** random.uniform(-3, -0.5), random_state=random).tolil()
    if seed % 2:
        A[0, :] = A[:, -1] = 1
    if seed % 3 == 0:
        nodes = random.integers(0, n, n)
        A = sp.csr_array(A + sp.eye_array(n))[nodes][:, nodes]
    return sp.csr_array(A).sorted_indices()


def assert_exact(A, search):
    """The tree and its counts are those of elimination on the dense pattern."""
    n, tree, order = A.shape[0], search.result.tree, search.result.unknowns
    assert sorted(order) == list(range(n))
    L = np.tril((abs(A) + abs(A.T) + sp.eye_array(n)).toarray()[np.ix_(order, order)] != 0)
    parent = np.full(n, -1)
    for k in range(n):
        if len(below := k + 1 + np.flatnonzero(L[k + 1 :, k])):
            L[below, below[0]], parent[k] = True, below[0]
    counts, ends = L.sum(axis=0), np.cumsum(tree.widths)
    firsts = ends - tree.widths
    assert np.array_equal(tree.heights, counts[firsts])
    assert np.array_equal(np.where(tree.parent < 0, -1, firsts[tree.parent]), parent[ends - 1])
    assert search.estimate == pytest.approx((2 * counts.sum() - n, ((counts - 1) ** 2).sum()))


@pytest.mark.parametrize("A", [systems.poisson(40), systems.poisson3d(11), systems.scattered(400, 0, 0.005)])
def test_the_order_is_as_good_as_superlus_and_its_fill_is_exact(A):
    A = sp.csr_array(A + A.T)
    order, estimate = ordered(A)
    assert estimate.entries == fill(A[order][:, order], "NATURAL")
    assert estimate.entries < 1.15 * fill(A, "MMD_AT_PLUS_A")


@pytest.mark.parametrize("seed", range(20))
def test_any_pattern_gets_an_order(seed):
    A = random_pattern(seed)
    for symmetric in (True, False):
        assert ordered(A, symmetric)[1].entries >= A.shape[0]


@pytest.mark.parametrize("options", [{}, {"multiplication_work": DEAR}])
@pytest.mark.parametrize("seed", range(30))
def test_the_search_counts_exactly(seed, options):
    A = random_pattern(seed)
    assert_exact(A, searched(A, **options))


@pytest.mark.parametrize("A", [systems.poisson(30), bricks(8), AWKWARD["power law"], AWKWARD["bordered"]])
def test_the_tree_is_exact_whether_it_was_read_off_or_counted(A):
    assert_exact(sp.csr_array(A), searched(A))


@pytest.mark.parametrize("seed", range(20))
def test_a_halo_is_never_eliminated(seed):
    whole = compressed(graph(random_pattern(2 * seed, most=100))).graph
    inner = np.flatnonzero(np.random.default_rng(seed).random(whole.nodes) < 0.7)
    piece = Subgraphs(whole).of(inner, halo=True)
    order = run(MinimumDegree(piece, Budget(), by_fill=True, halo=piece.nodes - len(inner))).order_found
    assert sorted(order) == list(range(len(inner)))


@pytest.mark.parametrize("seed", range(30))
def test_a_separator_separates_and_none_in_the_band_is_lighter(seed):
    random = np.random.default_rng(seed)
    layer = np.arange(24) // 3  # two layers on each side of the middle are in the band
    joined = (abs(layer[:, None] - layer) <= 1) & (random.random((24, 24)) < 0.3) | np.eye(24, k=3, dtype=bool)
    joined |= joined.T
    weights = np.where(abs(layer - 3.5) > 2, 100, random.integers(1, 6, 24)).astype(np.int32)
    sides = (layer > 3).astype(np.int8)
    list(separate(graph(joined * 1.0)._replace(weights=weights), sides, 2))
    assert not joined[np.ix_(sides == 0, sides == 1)].any()
    choices = np.array(list(itertools.product([False, True], repeat=12)))
    removed = np.pad(choices, ((0, 0), (6, 6)))
    reached = np.tile(layer < 2, (len(choices), 1))
    for _ in range(13):
        reached = (reached | reached @ joined) & ~removed
    assert weights[sides == SEPARATOR].sum() == (removed @ weights)[~reached[:, layer > 5].any(axis=1)].min()


@pytest.mark.parametrize("name", [*AWKWARD, *range(20)])
def test_any_graph_can_be_dissected(name):
    small = compressed(graph(AWKWARD[name] if name in AWKWARD else random_pattern(name, 1500))).graph
    search, budget = Dissection(small, Budget(), 1, DEAR), Budget()
    while not search.finished:
        search.advance(budget)
    assert sorted(search.order_found) == list(range(small.nodes))
    assert budget.work < 3000 * (len(small.neighbours) + 10 * small.nodes) + 1e6


@pytest.mark.parametrize("name", AWKWARD)
def test_no_graph_fares_worse_than_by_minimum_fill(name):
    A = AWKWARD[name]
    assert searched(A, multiplication_work=DEAR).estimate.multiplications <= by_fill(A).multiplications


@pytest.mark.parametrize("A", [systems.poisson3d(30), sp.kron(bricks(20), np.ones((3, 3)))])
def test_a_solid_is_dissected_at_once_and_gains_by_it(A, monkeypatch):
    monkeypatch.setattr("precondor.factor.search.MinimumDegree", None)
    assert searched(A, multiplication_work=0.2).estimate.multiplications < 0.7 * by_fill(A).multiplications


def test_solids_joined_by_a_neck_are_dissected():
    A = sp.block_diag([systems.poisson3d(22)] * 2) + edges(2 * 22**3, [0], [22**3])
    assert searched(A, multiplication_work=0.3).estimate.multiplications < 0.7 * by_fill(A).multiplications


@pytest.mark.parametrize("A", [systems.poisson(200), systems.poisson3d(12), AWKWARD["tree"]])
def test_a_cheap_factorisation_is_not_worth_dissecting(A, monkeypatch):
    monkeypatch.setattr("precondor.factor.search.Dissection", None)
    assert searched(A).finished


@pytest.mark.parametrize("A", [bricks(16), AWKWARD["expander"]])
def test_the_order_depends_on_neither_threads_nor_halts(A, monkeypatch):
    monkeypatch.setattr(dissection, "SLICE_WORK", 100_000)
    expected = searched(A, multiplication_work=DEAR)
    search, estimates = OrderSearch(graph(A), Budget(), 3, DEAR), []
    while not search.finished:
        estimates.append(search.estimate)
        with contextlib.suppress(Halt):
            search.advance(Budget(work_limit=len(estimates) % 2 * 1e9))
    assert np.array_equal(search.result.tree, expected.result.tree)
    assert (np.diff([*estimates, search.estimate], axis=0) >= 0).all()


def test_dissection_survives_ctrl_c_and_a_lack_of_threads(monkeypatch):
    def interrupted(*arguments):
        if next(calls) % 5 == 2:
            raise KeyboardInterrupt
        return separate(*arguments)

    def refuse(_):
        raise RuntimeError("can't start new thread")

    calls, small = itertools.count(), graph(bricks(12))
    expected = run(Dissection(small, Budget(), 1, 10.0)).order_found
    monkeypatch.setattr(dissection, "separate", interrupted)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    search = Dissection(small, Budget(), 2, 10.0)
    while not search.finished:
        with contextlib.suppress(KeyboardInterrupt):
            search.advance(Budget())
    assert np.array_equal(search.order_found, expected)
