"""What pictures add, when they are drawn in a standard order or the CNN is pretrained on structure.

    python -m benchmarks.pictures data/*_labels.csv matrices generated

Fill, the widest front, multigrid's rate and ILU's growth need no timing, so they are computed for 20,000 small
generated systems: 4,000 fresh seeds in five numberings each. The CNN learns them first, and then the forecasts.
"""

import dataclasses
import math
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

import precondor
from benchmarks import one_blas_thread
from benchmarks.harness import CACHE, cached, print_header, print_row
from precondor.advisor.descriptor import Descriptor, describe
from precondor.advisor.model import network_inputs
from precondor.compiled.jit import Array
from precondor.cost.budget import Budget
from precondor.errors import Halt
from precondor.factor.graph import graph_of
from precondor.factor.search import OrderSearch
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate
from precondor_training.collection import GENERATED, find_files, read_folds
from precondor_training.dataset import ALL, SIX, Dataset, load_dataset
from precondor_training.evaluation import pickers, protocols
from precondor_training.generators.table import generate
from precondor_training.networks import forecaster

TARGETS = ("fill", "separator", "multigrid's rate", "ILU's growth")
_SYSTEMS, _FIRST_SEED, _MOST_ENTRIES = 4000, 1000, 200_000
_STEPS, _BATCH, _CYCLES = 2000, 96, 4
_FOLDS = Path("data/folds.csv")
Inputs = dict[str, Array]


def with_reordered_pictures(described: Descriptor, A: Any) -> Descriptor:
    order = reverse_cuthill_mckee(A)
    other = describe(as_matrix(A[order][:, order]))
    return dataclasses.replace(described, image=other.image, detail=other.detail)


def _growth(matrix: Matrix, name: str, cycles: int) -> float:
    """Decades a cycle, by which the stationary iteration changes a random error. A failure counts as the worst."""
    error = start = np.random.default_rng(0).normal(size=matrix.n).astype(matrix.dtype)
    try:
        system = candidate(name).build(Setup(matrix, Budget()))
    except Halt:
        return math.asinh(20)
    with np.errstate(all="ignore"):
        for _ in range(cycles):
            error = error - system.inverse(system.matrix(error))
        decades = np.log10(np.linalg.norm(error) / np.linalg.norm(start)) / cycles
    return math.asinh(np.nan_to_num(4 * decades, nan=20).clip(-8, 20))


def _samples(generators: list[str]) -> tuple[Inputs, Inputs, Array, Array]:
    """The inputs as given and reordered, the targets, and the generators."""
    given, reordered, targets, names = [], [], [], []
    for k in range(10 * _SYSTEMS):
        name, random = generators[k % len(generators)], np.random.default_rng(k)
        # These seeds give small systems with every generator.
        if (A := generate(name, _FIRST_SEED + 100 * (k // len(generators))).A).nnz > _MOST_ENTRIES:
            continue
        matrix, n, budget = as_matrix(A), A.shape[0], Budget()
        search = OrderSearch(graph_of(matrix.rows), budget)
        while not search.finished:
            search.advance(budget)
        fixed = np.log(1 + search.estimate.entries / A.nnz), np.log(search.result.tree.heights.max() / n**0.5)
        rate, blurs = _growth(matrix, "amg_sa", _CYCLES), (0, n * 10 ** random.uniform(-3, -1), n * 10)
        orders = [np.argsort(np.arange(n) + blur * random.random(n)) for blur in blurs]
        for order in (*orders, orders[0][::-1], reverse_cuthill_mckee(A)):
            permuted = as_matrix(A[order][:, order])
            given.append(describe(permuted))
            reordered.append(with_reordered_pictures(given[-1], permuted.csr))
            targets.append((*fixed, rate, _growth(permuted, "ilu0", 1)))
            names.append(GENERATED + name)
        if len(names) >= 5 * _SYSTEMS:
            break
    return _compact(given), _compact(reordered), np.array(targets, np.float32), np.array(names)


def _compact(described: list[Descriptor]) -> Inputs:
    inputs = network_inputs(described)
    return {name: values if name == "numbers" else values.astype(np.uint8) for name, values in inputs.items()}


def pretrained(inputs: Inputs, targets: Array, learns: Array, pictures: bool) -> tuple[Any, Array]:
    """On the pictures alone, or the statistics alone. Also the share of each target's variance that it explains."""
    keras.utils.set_random_seed(0)
    schedule = forecaster.Schedule(steps=_STEPS, batch=_BATCH, pictures=pictures, numbers=not pictures)
    body = forecaster.Body(inputs["numbers"].shape[1], schedule, ("structure",))
    wanted = (targets - targets.mean(axis=0)) / targets.std(axis=0)

    def batch(rows: Array) -> Inputs:
        return {name: values[rows].astype(np.float32) for name, values in inputs.items()}

    offset = np.asarray(body(batch(np.arange(2)))).mean(axis=(0, 1))
    forecaster.fit_scaling(body, inputs["numbers"])
    draws = np.random.default_rng(0).choice(np.flatnonzero(learns), (_STEPS, _BATCH))
    batches = ((batch(rows), {"targets": wanted[rows] + offset}) for rows in draws)
    forecaster.descend(body, batches, lambda outputs, truth: (outputs - truth["targets"]) ** 2, schedule, 0.05)
    parts = np.array_split(np.flatnonzero(~learns), 20)
    found = np.concatenate([np.asarray(body(batch(rows))).mean(axis=0) for rows in parts]) - offset
    return body, 1 - ((found - wanted[~learns]) ** 2).mean(axis=0) / wanted[~learns].var(axis=0)


def _reordered(data: Dataset, files: list[Any]) -> Dataset:
    paths, done = {file.name: file.path for file in files}, {}
    for each in data.examples:
        if each.matrix not in done:
            done[each.matrix] = with_reordered_pictures(each.descriptor, precondor.read_matrix(paths[each.matrix]))
    return Dataset([dataclasses.replace(each, descriptor=done[each.matrix]) for each in data.examples])


def main() -> None:
    one_blas_thread()
    sources, folds = list(map(Path, sys.argv[1:])), read_folds(_FOLDS)
    files = find_files(path for path in sources if path.suffix != ".csv")
    generators = [family.removeprefix(GENERATED) for family in folds if family.startswith(GENERATED)]
    given, reordered, targets, names = cached(CACHE / "structure.pickle", lambda: _samples(generators))
    learns, trunks = np.array([folds[name] != "0" for name in names]), {}
    print_header(f"variance explained on {len(set(names[~learns]))} unseen generators, from", *TARGETS)
    for title, inputs in (("statistics", given), ("pictures", given), ("reordered pictures", reordered)):
        trunks[title], explained = pretrained(inputs, targets, learns, title != "statistics")
        print_row(title, *(f"{share:.0%}" for share in explained))
    data = load_dataset([path for path in sources if path.suffix == ".csv"], files)
    sets = {"pictures": data, "reordered pictures": _reordered(data, files)}
    variants = [("none", data, pickers.forecasting_network(0, None, pictures=False))]
    for title, each in sets.items():
        variants.append((title, each, pickers.forecasting_network(0, None)))
        variants.append((f"{title}, pretrained", each, pickers.forecasting_network(0, None, trunk=trunks[title])))
    print_header("beside the statistics", "slowdown on unseen real families, among all", "among the six")
    for title, each, picker in variants:
        results = protocols.evaluate(each, protocols.unseen_families(each, folds), title, picker)
        scores = {result.contest: result.score.slowdown for result in results if result.group == "real"}
        print_row(title, scores[ALL], scores[SIX])


if __name__ == "__main__":
    main()
