"""Fill-reducing orders, against SuperLU's and against elimination on a dense pattern."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

from precondor.compiled.sparse import rows_of
from precondor.cost.budget import Budget
from precondor.factor.graph import graph_of
from precondor.factor.ordering import MinimumDegree
from precondor.factor.search import OrderSearch
from tests import systems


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


def searched(A, **options):
    return run(OrderSearch(graph_of(rows_of(sp.csr_array(A))), Budget(), **options))


def random_pattern(seed, most=500):
    """Some have a dense border, and some have twins."""
    random = np.random.default_rng(seed)
    n = int(random.integers(1, most))
    A = sp.random_array((n, n), density=10 ** random.uniform(-3, -0.5), rng=random).tolil()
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


@pytest.mark.parametrize("seed", range(30))
def test_the_search_counts_exactly(seed):
    A = random_pattern(seed)
    assert_exact(A, searched(A))
