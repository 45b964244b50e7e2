"""Joins label tables to the descriptors of their matrices."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from precondor.advisor.descriptor import Descriptor, describe
from precondor.advisor.forecast import prior, product_seconds
from precondor.advisor.model import network_inputs
from precondor.advisor.shares import described_in_parts
from precondor.compiled.jit import Array
from precondor.errors import InputError, Status
from precondor.files.read import read_matrix
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import CANDIDATES, XABCLIB, candidate
from precondor_training.collection import GENERATED, MatrixFile
from precondor_training.labelling.table import Label, read_labels
from precondor_training.sides import PRODUCT, Side

FAMILY_CAP = 6
_GENERATED_FAMILY_CAP = 60  # a generator is more varied than a real family
_LEAST_COST = 0.1  # in products with A: a set-up that is free has no logarithm
_RANKS = (1, 2, 4, 16)  # a model for PETSc learns to give one answer, however the rows are shared out
Race = dict[str, Label]


def columns_of(names: Iterable[str]) -> list[int]:
    """Their places in a table over all of today's candidates."""
    return [CANDIDATES.index(name) for name in names]


@dataclass(frozen=True)
class Contest:
    """Which candidates compete, and whether success and time include the automatic solver's checks."""

    title: str
    candidates: tuple[str, ...]
    checked: bool

    @property
    def columns(self) -> list[int]:
        return columns_of(self.candidates)


SIX, ALL = Contest("among the six", XABCLIB, False), Contest("among all", CANDIDATES, True)


@dataclass(frozen=True)
class Example:
    matrix: str
    family: str
    descriptor: Descriptor
    race: Race
    side: Side = PRODUCT


@dataclass(frozen=True)
class Dataset:
    """One example for each matrix and right-hand side."""

    examples: list[Example]

    def __len__(self) -> int:
        return len(self.examples)

    def subset(self, chosen: Array) -> "Dataset":
        return Dataset([example for example, keep in zip(self.examples, chosen, strict=True) if keep])

    def among(self, names: tuple[str, ...]) -> "Dataset":
        """Without the labels of other candidates."""
        races = ({name: label for name, label in each.race.items() if name in names} for each in self.examples)
        return Dataset([replace(each, race=race) for each, race in zip(self.examples, races, strict=True)])

    def table(self, cell: Callable[[Label], float], absent: float = math.nan) -> Array:
        """One row for each matrix, and one column for each of CANDIDATES."""
        rows = [
            [cell(each.race[name]) if name in each.race else absent for name in CANDIDATES] for each in self.examples
        ]
        return np.array(rows, float).reshape(len(self), len(CANDIDATES))

    def seconds(self, contest: Contest) -> Array:
        """Infinite where a candidate did not succeed."""

        def cell(label: Label) -> float:
            plain = label.seconds if label.status == Status.CONVERGED else None
            return (label.full_seconds if contest.checked else plain) or math.inf

        return self.table(cell, math.inf)[:, contest.columns]

    def solved(self, contest: Contest) -> Array:
        """Whether an example counts in the contest. The six do not always have a race of their own."""
        complete = [contest.checked or self._six_raced(each) for each in self.examples]
        found: Array = np.isfinite(self.seconds(contest)).any(axis=1) & np.array(complete, bool)
        return found

    @staticmethod
    def _six_raced(example: Example) -> bool:
        six = [example.race[name] for name in XABCLIB if name in example.race]
        best = min((label.seconds for label in six if label.status == Status.CONVERGED), default=math.inf)
        return all(
            max(label.limit_seconds, label.seconds) >= best for label in six if label.status == Status.TIME_LIMIT
        )

    @cached_property
    def applies(self) -> Array:
        traits = [example.descriptor.traits for example in self.examples]
        return np.array([[not candidate(name).objection(each) for name in CANDIDATES] for each in traits], bool)

    @cached_property
    def raced(self) -> Array:
        """Where a candidate applies and has a label. A table may be older than some candidates, or leave some out."""
        raced: Array = self.applies & (self.table(lambda label: label.status != Status.INCONSISTENT, 0) > 0)
        return raced

    @property
    def candidates(self) -> tuple[str, ...]:
        """Those of which the labels say anything."""
        return tuple(CANDIDATES[column] for column in np.flatnonzero(self.raced.any(axis=0)))

    @cached_property
    def inputs(self) -> dict[str, Array]:
        return network_inputs([example.descriptor for example in self.examples])

    @property
    def units(self) -> Array:
        return np.array([product_seconds(example.descriptor.traits) for example in self.examples])

    def log_prior(self, name: str) -> Array:
        """The set-up and the iteration that a candidate is given where no model knows it, in a model's units."""
        traits = self.examples[0].descriptor.traits  # in those units, any matrix gives the same
        costs: Array = np.log(np.maximum(np.array(prior(name, traits)[:2]) / product_seconds(traits), _LEAST_COST))
        return costs

    @property
    def families(self) -> list[str]:
        return [example.family for example in self.examples]

    @property
    def generated(self) -> Array:
        return np.array([family.startswith(GENERATED) for family in self.families], bool)

    @property
    def family_weights(self) -> Array:
        return self.weights(FAMILY_CAP)

    @property
    def training_weights(self) -> Array:
        """A b that is an eigenvector says nothing of A. More weight for large or for real systems gains nothing."""
        at_once = self.table(lambda label: label.status == Status.CONVERGED and label.steps <= 1, 0)
        is_telling = ~at_once[:, columns_of(("none", "none+cg"))].any(axis=1)
        weights = self.weights(np.where(self.generated, _GENERATED_FAMILY_CAP, 2 * FAMILY_CAP))
        return np.asarray(weights * (is_telling | ~is_telling.any()))

    def weights(self, cap: float | Array) -> Array:
        """A matrix weighs one, shared among its examples, but a family no more than `cap`."""
        sides = Counter(self.matrices)
        sizes = Counter(self.family_of.values())
        shares = np.minimum(1, cap / np.array([sizes[family] for family in self.families]))
        return np.asarray(shares / [sides[matrix] for matrix in self.matrices])

    @property
    def matrices(self) -> list[str]:
        return [example.matrix for example in self.examples]

    @property
    def family_of(self) -> dict[str, str]:
        """One entry for each matrix, however many right-hand sides it has."""
        return {example.matrix: example.family for example in self.examples}

    def count(self, chosen: Array) -> int:
        """Of the distinct matrices among those examples."""
        return len(self.subset(chosen).family_of)

    def with_side(self, product: bool) -> Array:
        """The examples with b = A·x, or with any other b. A matrix that has only one kind counts for both."""
        wanted = np.array([(example.side == PRODUCT) == product for example in self.examples], bool)
        return np.asarray(wanted | ~np.isin(self.matrices, self.subset(wanted).matrices))

    @property
    def machines(self) -> list[str]:
        return sorted({label.machine for example in self.examples for label in example.race.values()})


def load_dataset(
    tables: list[Path], files: list[MatrixFile], track: Callable[[list[str]], Iterable[str]] = iter
) -> Dataset:
    """Files are matched to labels by content, so they may have been moved or renamed.

    A generated file is also matched by name, because another machine may round its entries differently.
    """
    labels = [label for table in tables for label in read_labels(table)]
    races: dict[str, dict[Side, Race]] = defaultdict(lambda: defaultdict(dict))
    for label in labels:
        races[label.matrix][label.rhs][label.candidate] = label
    if not any(label.status == Status.CONVERGED for label in labels):
        raise InputError(f"{', '.join(map(str, tables))}: no candidate solved any matrix.")
    if len({label.is_from_petsc for label in labels}) > 1:
        raise InputError("The tables hold the times of two engines, and a model learns those of one.")
    paths = {file.name: file.path for file in files if file.name.startswith(GENERATED)}
    paths |= {file.digest: file.path for file in files}
    firsts = {label.matrix: label for label in reversed(labels)}
    if absent := [name for name, label in firsts.items() if label.digest not in paths and name not in paths]:
        raise InputError(f"The files of {len(absent)} labelled matrices were not found, such as {absent[0]}.")
    examples = []
    for name in track(sorted(races)):
        matrix, first = as_matrix(read_matrix(paths.get(firsts[name].digest) or paths[name])), firsts[name]
        views = [described_in_parts(matrix, parts) for parts in _RANKS] if first.is_from_petsc else [describe(matrix)]
        examples += [
            Example(name, first.family, view, race, side) for side, race in races[name].items() for view in views
        ]
    return Dataset(examples)
