"""How well counted work stands for measured time: python -m benchmarks.standard_time data/*_labels.csv."""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

from benchmarks.harness import print_header, print_row
from precondor.cost.budget import WORK_SECONDS
from precondor_training.labelling.table import Label, read_labels
from precondor_training.standard_time import measured, standard


def fitted(labels: list[Label], counted: list[float], seconds: list[float]) -> str:
    """Relative errors count, and sizes that are rare count more."""
    decades = [len(str(label.nnz)) for label in labels]
    sizes = Counter(decades)
    weights = np.array([sizes[decade] ** -0.4 for decade in decades])
    terms = np.array([counted, [label.nnz + 2 * label.n for label in labels], np.ones(len(labels))]) * WORK_SECONDS
    return "{:.2f}, {:.1f}, {:.1e}".format(*nnls((terms * weights / seconds).T, weights)[0])


def main() -> None:
    runs, errors = defaultdict(list), []
    for label in (label for path in sys.argv[1:] for label in read_labels(Path(path)) if label.checked_seconds):
        runs[label.candidate].append(label)
    print_header("candidate", "runs", "set-up's rates, fitted anew", "the rest's", "standard over measured", "spread")
    for name, labels in sorted(runs.items()):
        setups, totals = np.array([measured(label) for label in labels]).T
        first, whole = np.array([(label.setup_work, label.work) for label in labels], float).T
        logs = np.log([standard(label).total for label in labels] / totals)
        errors += logs.tolist()
        rates = fitted(labels, first.tolist(), setups), fitted(labels, (whole - first).tolist(), totals - setups)
        print_row(name, len(labels), *rates, np.exp(logs.mean()), np.exp(logs.std()))
    print_row("all", len(errors), "", "", np.exp(np.mean(errors)), np.exp(np.std(errors)))


if __name__ == "__main__":
    main()
