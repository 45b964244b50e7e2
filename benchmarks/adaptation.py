"""What `precondor train --from` gains on a family that the starting model never saw.

Each real family of twelve matrices or more is split at random. One half adapts the model of its fold, from
`precondor evaluate --keep`, and the other half scores it, among all candidates.
"""

from collections import Counter

import numpy as np

from benchmarks.folds import fold_parser, model_without
from benchmarks.harness import geometric_mean, print_header, print_row
from precondor.advisor.model import Model, load_model
from precondor_training.collection import find_files
from precondor_training.dataset import ALL, Dataset, load_dataset
from precondor_training.networks import adapting, export, forecaster

_LEAST_FAMILY = 12


def slowdown(model: Model, test: Dataset) -> float:
    outputs = model.run([example.descriptor for example in test.examples])
    return geometric_mean(adapting.slowdowns_of(outputs, model.candidates, test))


def main() -> None:
    arguments = fold_parser(__doc__).parse_args()
    data = load_dataset([arguments.labels], find_files([arguments.matrices]))
    data = data.subset(data.solved(ALL) & data.with_side(product=False))
    random, schedule, pairs = np.random.default_rng(0), forecaster.ADAPTING, []
    print_header("family", "matrices", "slowdown before", "after", "had it always adapted")
    for family, size in Counter(data.family_of.values()).most_common():
        if size < _LEAST_FAMILY:
            break
        members = data.subset(np.array(data.families) == family)
        learns = np.isin(members.matrices, random.permutation(np.unique(members.matrices))[: size // 2])
        training, test = members.subset(learns), members.subset(~learns)
        parent = load_model(model_without(family, arguments.models))
        network, _, trial = adapting.adapt(training, schedule, parent)
        unguarded = network if trial.shows_gain else forecaster.train(training, schedule, export.weights_of(parent))
        after = (
            adapting.slowdowns_of(forecaster.predict(each, test), each.body.candidates, test)
            for each in (network, unguarded)
        )
        pairs.append((slowdown(parent, test), *map(geometric_mean, after)))
        print_row(family, size, *pairs[-1])
    print_row("geometric mean", "", *map(geometric_mean, zip(*pairs, strict=True)))


if __name__ == "__main__":
    main()
