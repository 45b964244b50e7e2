"""The ways of splitting matrices into training and test sets, and the picks made under each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from precondor.advisor.model import Model
from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.preconditioners.candidates import XABCLIB, candidate
from precondor_training.dataset import FAMILY_CAP, Dataset
from precondor_training.evaluation.scores import Score, best_single_choice, score

FOLDS = 5
Chances = Callable[[Dataset, Dataset], Array]  # (training set, test set) -> a probability for each candidate


@dataclass(frozen=True)
class Protocol:
    title: str
    note: str
    test_sets: list[Array]  # masks
    weights: Array


def unseen_families(data: Dataset, folds: dict[str, str]) -> Protocol:
    folds = folds or _balanced_folds(data.families)
    if missing := sorted(set(data.families) - set(folds)):
        raise InputError(f"The folds file does not place the family {missing[0]!r}.")
    fold_of = np.array([folds[family] for family in data.families])
    if len(set(fold_of)) < 2:
        raise InputError("Unseen families need at least two families; label with --families to name them.")
    note = (
        f"Cross-validation over {len(set(fold_of))} folds of whole families. "
        f"A family weighs as {FAMILY_CAP} matrices at most."
    )
    return Protocol("Unseen families", note, [fold_of == fold for fold in np.unique(fold_of)], data.family_weights)


def paper_protocol(data: Dataset, seed: int) -> Protocol:
    if len(data) < FOLDS:
        raise InputError(f"A 4:1 split needs at least {FOLDS} solved matrices.")
    random = np.random.default_rng(seed)
    test_sets = [random.permutation(len(data)) < len(data) // FOLDS for _ in range(FOLDS)]
    note = "Five random 4:1 splits, unweighted. Near twins leak across them, so the network has seen these families."
    return Protocol("Paper protocol", note, test_sets, np.ones(len(data)))


def as_trained(data: Dataset, model: Model) -> list[Protocol]:
    """For a finished model: the families that it trained on are scored apart from the rest."""
    seen = np.isin(data.families, model.settings.get("training", {}).get("families", []))
    protocols = [
        Protocol("Unseen families", f"Families that {model.name} did not train on.", [~seen], data.family_weights),
        Protocol("Seen families", f"{model.name} trained on these: no test of it.", [seen], data.family_weights),
    ]
    return [protocol for protocol in protocols if protocol.test_sets[0].any()]


def evaluate(
    data: Dataset, protocol: Protocol, chances: Chances, track: Callable[[list[Array]], Iterable[Array]] = iter
) -> dict[str, Score]:
    picks: dict[str, list[Array]] = defaultdict(list)
    constants = []
    for test in track(protocol.test_sets):
        training = ~test if not test.all() else test
        constants.append(best_single_choice(data.seconds[training], protocol.weights[training]))
        probabilities = chances(data.subset(training), data.subset(test))
        picks["constant"].append(np.full(test.sum(), constants[-1]))
        picks["network alone"].append(probabilities.argmax(axis=1))
        picks["network, after ruling out"].append(np.where(_applies(data.subset(test)), probabilities, -1).argmax(1))
    tested = np.concatenate([np.flatnonzero(test) for test in protocol.test_sets])
    constant = f"always the best single choice ({', '.join(XABCLIB[k] for k in sorted(set(constants)))})"
    return {
        constant if picker == "constant" else picker: score(
            data.seconds[tested], np.concatenate(parts), protocol.weights[tested]
        )
        for picker, parts in picks.items()
    }


def _applies(data: Dataset) -> Array:
    traits = [example.descriptor.traits for example in data.examples]
    return np.array([[not candidate(name).objection(each) for name in XABCLIB] for each in traits])


def _balanced_folds(families: list[str]) -> dict[str, str]:
    loads, folds = [0] * FOLDS, {}
    for family, size in Counter(sorted(families)).most_common():
        lightest = loads.index(min(loads))
        loads[lightest] += min(size, FAMILY_CAP)
        folds[family] = str(lightest)
    return folds
