"""What the names of files say: which is a matrix, and which its right-hand side."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

MATRIX_SUFFIX = re.compile(r"(\.(mtx|mm|tar|zip|npz|mat|petsc|rb|hb|[rcpi][usrhz]a)(\.(gz|bz2|xz))?|\.tgz)$", re.I)
_OTHER_SUFFIX = re.compile(r"\.(npy|csv|tsv|txt|dat|bin|m|h5|hdf5|00000)(\.(gz|bz2|xz))?$", re.I)
_RANK = re.compile(r"\.\d{5}(?=(\.(gz|bz2|xz))?$)")  # hypre's ending for a rank's file
FIRST_RANK = ".00000"
RHS_ENDINGS = ("_b", "_rhs", "_rhs1")


def stem_of(name: str) -> str:
    """Without the suffixes that name a format."""
    stem = MATRIX_SUFFIX.sub("", name)
    return _OTHER_SUFFIX.sub("", name) if stem == name else stem


def has_known_suffix(name: str) -> bool:
    return stem_of(name) != name


def companions(matrix: str, names: Iterable[str]) -> list[str]:
    """Those that lie beside `matrix` and are named as its right-hand side, as a_b.mtx is for a.mtx."""
    stems = {stem_of(first_rank(matrix)) + ending for ending in RHS_ENDINGS}
    return sorted(name for name in names if stem_of(name) in stems)


def is_rank(name: str) -> bool:
    return bool(_RANK.search(name))


def first_rank(name: str) -> str:
    """A.00000 for A.00003. Any other name stays as it is."""
    return _RANK.sub(FIRST_RANK, name)


def all_ranks(name: str, names: Iterable[str]) -> list[str]:
    return [other for other in names if is_rank(other) and first_rank(other) == first_rank(name)]


def is_clutter(name: str) -> bool:
    """What an operating system, or PETSc, adds to a folder, and what is written for people."""
    path = PurePosixPath(name)
    hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    return hidden or path.suffix == ".info" or path.name.lower().startswith(("readme", "licen", "notes", "thumbs.db"))
