"""All that a model or the service learns of a matrix. Training and serving both call `describe`."""

import math
from dataclasses import dataclass

import numpy as np

from precondor.advisor.image import feature_image
from precondor.advisor.probes import PROBES, probe
from precondor.advisor.statistics import ROW_STATISTICS, sample_rows
from precondor.compiled.jit import Array
from precondor.matrix.canonical import Matrix
from precondor.matrix.traits import Traits

VERSION = 1  # whoever raises it must still give stored models the inputs of this one
STATISTICS = ROW_STATISTICS + PROBES
LARGEST_STATISTIC = 100.0
_AGAINST = STATISTICS.index("rows that sum against their diagonal")


@dataclass(frozen=True)
class Descriptor:
    traits: Traits
    image: Array
    detail: Array
    statistics: Array

    @property
    def seems_indefinite(self) -> bool:
        """A diagonal of both signs or with zeros proves it. Rows that sum against it are those of a wave equation."""
        return (
            not self.traits.definite_diagonal or self.traits.zero_diagonals > 0 or bool(self.statistics[_AGAINST] > 0.7)
        )

    @property
    def numbers(self) -> Array:
        """The traits and the statistics, as a network takes them."""
        t = self.traits
        counts = t.missing_diagonals, t.zero_diagonals, t.empty_rows
        facts = [math.log10(t.n), math.log10(max(t.nnz, 1) / t.n), math.log2(t.block_size)]
        facts += [t.is_complex, t.hermitian, t.definite_diagonal, t.saddle]
        facts += [count > 0 for count in counts] + [math.sqrt(count / t.n) for count in counts]
        return np.concatenate([np.array(facts, np.float32), self.statistics])


def describe(matrix: Matrix) -> Descriptor:
    sampled, detail = sample_rows(matrix)
    return assembled(matrix.traits, feature_image(matrix), detail, sampled, probe(matrix))


def assembled(traits: Traits, image: Array, detail: Array, sampled: Array, probes: Array) -> Descriptor:
    # fmin and fmax also turn a NaN, from a probe that overflowed, into a number.
    statistics = np.fmax(np.fmin(np.concatenate([sampled, probes]), LARGEST_STATISTIC), -LARGEST_STATISTIC)
    return Descriptor(traits, image, detail, statistics.astype(np.float32))
