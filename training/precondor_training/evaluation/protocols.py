"""The ways of splitting matrices into training and test sets, and the scores of a picker under each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from precondor.advisor.model import Model
from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor_training.dataset import FAMILY_CAP, Contest, Dataset
from precondor_training.evaluation.pickers import Picker
from precondor_training.evaluation.scores import Score, score

FOLDS = 5


@dataclass(frozen=True)
class Protocol:
    title: str
    note: str
    test_sets: list[Array]  # masks
    by_family: bool = True
    product: bool = False  # whether it scores b = A·x, or the right-hand sides that users have


@dataclass(frozen=True)
class Result:
    protocol: Protocol
    contest: Contest
    group: str
    picker: str
    score: Score
    matrices: list[str]
    picks: list[str]
    confidence: Array | None


def unseen_families(data: Dataset, folds: dict[str, str]) -> Protocol:
    folds = folds or _balanced_folds(list(data.family_of.values()))
    if missing := sorted(set(data.families) - set(folds)):
        raise InputError(f"The folds file does not place the family {missing[0]!r}.")
    fold_of = np.array([folds[family] for family in data.families])
    if len(set(fold_of)) < 2:
        raise InputError("Unseen families need at least two families; label with --families to name them.")
    note = (
        f"Cross-validation over {len(set(fold_of))} folds of whole families; a generator is a family. "
        f"A family weighs as {FAMILY_CAP} matrices at most. b = A·x counts only where no other b was labelled."
    )
    return Protocol("Unseen families", note, [fold_of == fold for fold in np.unique(fold_of)])


def paper_protocol(data: Dataset, seed: int) -> Protocol:
    real = np.unique(data.subset(~data.generated | data.generated.all()).matrices)
    if len(real) < FOLDS:
        raise InputError(f"A 4:1 split needs at least {FOLDS} matrices.")
    random = np.random.default_rng(seed)
    test_sets = [np.isin(data.matrices, random.permutation(real)[: len(real) // FOLDS]) for _ in range(FOLDS)]
    note = "Five random 4:1 splits, unweighted, with b = A·x. Near twins leak across them, so no family is unseen."
    return Protocol("Paper protocol", note, test_sets, by_family=False, product=True)


def as_trained(data: Dataset, model: Model) -> list[Protocol]:
    """For a finished model: the families that it trained on are scored apart from the rest."""
    seen = np.isin(data.families, model.settings.get("training", {}).get("families", []))
    protocols = [
        Protocol("Unseen families", f"Families that {model.name} did not train on.", [~seen]),
        Protocol("Seen families", f"{model.name} trained on these families: no test of it.", [seen]),
    ]
    return [protocol for protocol in protocols if protocol.test_sets[0].any()]


def evaluate(data: Dataset, protocol: Protocol, name: str, picker: Picker) -> Iterator[Result]:
    """Real and generated matrices are scored apart, and those that no candidate solves are left out."""
    prices = [picker(data.subset(~test | test.all()), data.subset(test)) for test in protocol.test_sets]
    tested = Dataset([data.examples[k] for test in protocol.test_sets for k in np.flatnonzero(test)])
    for contest in prices[0].costs:
        picks = np.concatenate([each.costs[contest].argmin(axis=1) for each in prices])
        sure = [each.confidence[contest] for each in prices if each.confidence]
        for group, members in (("real", ~tested.generated), ("generated", tested.generated)):
            if not (counted := members & tested.solved(contest) & tested.with_side(protocol.product)).any():
                continue
            part = tested.subset(counted)
            weights = part.family_weights if protocol.by_family else np.ones(len(part))
            yield Result(
                protocol,
                contest,
                group,
                name,
                score(part.seconds(contest), picks[counted], weights),
                [example.matrix for example in part.examples],
                [contest.candidates[pick] for pick in picks[counted]],
                np.concatenate(sure)[counted] if sure else None,
            )


def _balanced_folds(families: list[str]) -> dict[str, str]:
    loads, folds = [0] * FOLDS, {}
    for family, size in Counter(sorted(families)).most_common():
        lightest = loads.index(min(loads))
        loads[lightest] += min(size, FAMILY_CAP)
        folds[family] = str(lightest)
    return folds
