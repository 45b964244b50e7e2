"""The descriptor of a matrix whose rows lie on several ranks. Each makes a share of fixed size from its own rows.

The image, and all that a row says of itself, add up exactly. A pair of entries across the diagonal counts only where
one rank holds both, and the probes run on each rank's diagonal block.
"""

import itertools
from typing import NamedTuple

import numpy as np

from precondor.advisor import image, statistics
from precondor.advisor.descriptor import Descriptor, assembled
from precondor.advisor.probes import PROBES, probe
from precondor.advisor.statistics import Slab
from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows, csr_of
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.matrix.traits import Traits

# The block that shows the most of the graph speaks for all.
_BY_MAXIMUM = np.array([name.startswith(("search: depth", "search: w", "longest row")) for name in PROBES])


class Share(NamedTuple):
    """Over the ranks, `maxima` are to be maximised and all else added."""

    blocks: Array
    table: Array
    cells: Array
    probes: Array  # times the share of the rows
    maxima: Array


def share_of(slab: Slab, traits: Traits) -> Share:
    count = len(slab.diagonal)
    probes = np.zeros(len(PROBES))
    if count:
        block = csr_of(slab.rows, slab.n)[:, slab.first : slab.first + count]
        probes = np.nan_to_num(probe(as_matrix(block)), nan=np.inf)
    maxima = probes if count else np.full(len(PROBES), -np.inf)
    blocks = image.gathered(slab.rows, slab.first, slab.n)
    return Share(blocks, *statistics.sampled(slab, traits.nnz), probes * (count / slab.n), maxima)


def descriptor_of(total: Share, traits: Traits) -> Descriptor:
    sampled, detail = statistics.summarised(total.table, total.cells)
    probes = np.where(_BY_MAXIMUM, total.maxima, total.probes)
    return assembled(traits, image.painted(total.blocks, traits.n), detail, sampled, probes)


def described_in_parts(matrix: Matrix, parts: int) -> Descriptor:
    """As so many ranks would describe it."""
    shares, (starts, columns, values) = [], matrix.rows
    for first, end in itertools.pairwise(np.linspace(0, matrix.n, parts + 1).astype(int).tolist()):
        entries = slice(starts[first], starts[end])
        rows = Rows(starts[first : end + 1] - starts[first], columns[entries], values[entries])
        own = matrix.diagonal[first:end], matrix.row_max[first:end]
        shares.append(share_of(Slab(rows, *own, first, matrix.n, float(matrix.row_max.max())), matrix.traits))
    *added, maxima = zip(*shares, strict=True)
    blocks, table, cells, probes = (np.sum(each, axis=0) for each in added)
    return descriptor_of(Share(blocks, table, cells, probes, np.max(maxima, axis=0)), matrix.traits)
