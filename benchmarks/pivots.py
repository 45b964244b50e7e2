"""How often a regular matrix needs a second factorisation: python -m benchmarks.pivots FOLDER...

A folder holds files of the collection, or CSR arrays in .npz. Regular means that either factorisation shows it to be.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import precondor
from benchmarks import one_blas_thread
from benchmarks.harness import collection, print_header, print_row
from precondor.api.checked_factors import CheckedFactors, exact_candidates
from precondor.matrix.canonical import as_matrix


def _matrices(folder: Path) -> Iterator[tuple[str, Any]]:
    if arrays := sorted(folder.glob("*.npz")):
        return ((path.stem, precondor.read_matrix(path, layout="csr")) for path in arrays)
    return ((name, A) for name, A, _ in collection(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    folders = parser.parse_args().folders
    one_blas_thread()
    warnings.simplefilter("ignore")
    print_header("folder", "matrices", "regular", "of those, need a second factorisation", "which")
    for folder in folders:
        counts, again = Counter[bool](), []
        for name, A in _matrices(folder):
            checked = CheckedFactors(matrix := as_matrix(A), threads=1)
            counts[regular := checked.is_regular()] += 1
            if regular and checked.stored and checked.stored.candidate != exact_candidates(matrix)[0].name:
                again.append(name)
        print_row(folder.name, counts.total(), counts[True], len(again), ", ".join(again))


if __name__ == "__main__":
    main()
