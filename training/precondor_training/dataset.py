"""Joins a label table to the descriptors of its matrices."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from precondor.advisor.descriptor import Descriptor, describe
from precondor.compiled.jit import Array
from precondor.errors import InputError, Status
from precondor.matrix.canonical import as_matrix
from precondor.matrix.files import read_matrix
from precondor.preconditioners.candidates import XABCLIB
from precondor_training.collection import MatrixFile
from precondor_training.labelling.table import Label, read_labels

FAMILY_CAP = 6


@dataclass(frozen=True)
class Example:
    matrix: str
    family: str
    descriptor: Descriptor
    seconds: Array  # of each of the paper's six; infinite where it did not converge


@dataclass(frozen=True)
class Dataset:
    """The matrices that one of the paper's six solves."""

    examples: list[Example]
    unsolved: int = 0
    machines: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.examples)

    def subset(self, chosen: Array) -> "Dataset":
        return Dataset([example for example, keep in zip(self.examples, chosen, strict=True) if keep])

    @property
    def images(self) -> Array:
        return np.stack([example.descriptor.image for example in self.examples])

    @property
    def seconds(self) -> Array:
        return np.stack([example.seconds for example in self.examples])

    @property
    def fastest(self) -> Array:
        winners: Array = self.seconds.argmin(axis=1)
        return winners

    @property
    def families(self) -> list[str]:
        return [example.family for example in self.examples]

    @property
    def family_weights(self) -> Array:
        sizes = Counter(self.families)
        return np.array([min(1, FAMILY_CAP / sizes[family]) for family in self.families])


def load_dataset(
    table: Path, files: list[MatrixFile], track: Callable[[list[list[Label]]], Iterable[list[Label]]] = iter
) -> Dataset:
    """Files are matched to labels by content, so they may have been moved or renamed."""
    labels = read_labels(table)
    by_matrix: dict[str, dict[str, Label]] = defaultdict(dict)
    for label in labels:
        by_matrix[label.matrix][label.candidate] = label
    for matrix, rows in by_matrix.items():
        if missing := [name for name in XABCLIB if name not in rows]:
            raise InputError(f"{table} has no row for {missing[0]} on {matrix}; run `precondor label` again.")
    races = [[by_matrix[matrix][name] for name in XABCLIB] for matrix in sorted(by_matrix)]
    solved = [race for race in races if any(label.status == Status.CONVERGED for label in race)]
    if not solved:
        raise InputError(f"{table} holds no matrix that one of the paper's six solves.")
    paths = {file.digest: file.path for file in files}
    if absent := [race[0].matrix for race in solved if race[0].digest not in paths]:
        raise InputError(f"The files of {len(absent)} labelled matrices were not found, such as {absent[0]}.")
    examples = [
        Example(
            race[0].matrix,
            race[0].family,
            describe(as_matrix(read_matrix(paths[race[0].digest]))),
            np.array([label.seconds if label.status == Status.CONVERGED else np.inf for label in race]),
        )
        for race in track(solved)
    ]
    return Dataset(examples, len(races) - len(solved), tuple(sorted({label.machine for label in labels})))
