"""What the page says of a matrix and its ranking, for someone who has never heard of a preconditioner."""

import re

from precondor.compiled.jit import Array
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import CANDIDATES, candidate

_TERMS = {
    "diagonal": "The entries whose row and column have the same number.",
    "diagonally dominant": "The row's diagonal entry is at least as large as all its other entries together.",
    "orders of magnitude": "Factors of ten.",
    "blocks": "Groups of neighbouring unknowns that all depend on each other, such as x, y and z at one point.",
    "zero block": "A group of equations that do not contain their own unknowns, as constraints do.",
    "symmetric": "The entry in row i and column j equals that in row j and column i.",
    "Hermitian": "The entry in row i and column j is the complex conjugate of that in row j and column i.",
}


def glossary(reasons: list[str]) -> list[tuple[str, str]]:
    """The terms and the candidates that these sentences use, each with its meaning."""
    text = " ".join(reasons)
    meanings = _TERMS | {name: meaning_of(name) for name in CANDIDATES}
    return [each for each in meanings.items() if re.search(rf"(?<![\w+]){re.escape(each[0])}(?![\w+])", text)]


def about_petsc(differences: str, traits: Traits) -> str:
    remarks = [f"The match is not exact: {differences}."] * bool(differences)
    return " ".join(
        remarks + ["A complex matrix needs a PETSc that was built for complex numbers."] * traits.is_complex
    )


def meaning_of(name: str) -> str:
    chosen = candidate(name)
    return (
        chosen.preconditioner.plain
        if chosen.preconditioner.exact
        else f"{chosen.preconditioner.plain} {chosen.method.plain}"
    )


def confidence(chance: float | None) -> str:
    return (
        "" if chance is None else f"The model gives it a {chance:.0%} chance of being within a quarter of the fastest."
    )


def size_of_matrix(traits: Traits) -> str:
    kinds = ["complex"] * traits.is_complex + ["Hermitian" if traits.is_complex else "symmetric"] * traits.hermitian
    return ", ".join([f"{traits.n:,} × {traits.n:,}", f"{traits.nnz:,} stored entries", *kinds])


def size_of_rhs(b: Array) -> str:
    numbers = f"{len(b):,} {'complex ' * (b.dtype.kind == 'c')}number{'s' * (len(b) > 1)}"
    return numbers if b.ndim == 1 else f"{b.shape[1]:,} right-hand sides of {numbers}"


def not_square(rows: int, columns: int) -> str:
    if 1 in (rows, columns):
        return f"it is a single list of {rows * columns:,} numbers. If it is your b, give it as b."
    return f"it is {rows:,} × {columns:,}, and this page needs a square matrix. In Python, precondor.lstsq takes any."
