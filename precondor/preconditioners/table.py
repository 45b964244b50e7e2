"""The one table of preconditioners. The solver, command, service, labeller and tests all read it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from precondor.errors import InputError
from precondor.krylov.method import Preconditioned
from precondor.preconditioners import gauss_seidel, ilu0, ilu0_diagonal, ilut, jacobi, none
from precondor.preconditioners.base import Setup, needs_nonzero_diagonal, needs_stored_diagonal, no_objection
from precondor.matrix.traits import Traits


@dataclass(frozen=True)
class Preconditioner:
    name: str
    build: Callable[[Setup], Preconditioned]
    objection: Callable[[Traits], str] = no_objection


PRECONDITIONERS = {
    row.name: row
    for row in (
        Preconditioner("none", none.build),
        Preconditioner("jacobi", jacobi.build, needs_nonzero_diagonal),
        Preconditioner("gauss_seidel", gauss_seidel.build, needs_nonzero_diagonal),
        Preconditioner("ilu0_diagonal", ilu0_diagonal.build, needs_stored_diagonal),
        Preconditioner("ilu0", ilu0.build, needs_stored_diagonal),
        Preconditioner("ilut", ilut.build),
    )
}
XABCLIB = ("none", "jacobi", "gauss_seidel", "ilu0_diagonal", "ilu0", "ilut")
CANDIDATES = tuple(PRECONDITIONERS)


def candidate_names(candidates: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(candidates, str):
        candidates = {"all": CANDIDATES, "xabclib": XABCLIB}.get(candidates, candidates.split(","))
    names = tuple(dict.fromkeys(candidates))
    for name in names:
        if name not in CANDIDATES:
            raise InputError(f"Unknown candidate {name!r}.")
    return names
