"""A candidate is a preconditioner with a method, named PRECONDITIONER+METHOD; a bare name means GMRES."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from precondor.errors import InputError
from precondor.factor.analysis import Analysis
from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.krylov.table import METHODS, KrylovMethod
from precondor.lazy import cached_property
from precondor.matrix.traits import Traits
from precondor.preconditioners.base import Setup, failure
from precondor.preconditioners.objections import needs_hermitian
from precondor.preconditioners.table import PRECONDITIONERS, Preconditioner


@dataclass(frozen=True)
class Candidate:
    preconditioner_name: str
    method_name: str
    preconditioner: Preconditioner
    method: KrylovMethod

    @cached_property
    def name(self) -> str:
        return f"{self.preconditioner_name}+{self.method_name}".removesuffix("+gmres")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.preconditioner.parameters + self.method.parameters

    def objection(self, traits: Traits) -> str:
        return self.preconditioner.objection(traits) or (needs_hermitian(traits) if self.method.symmetric else "")

    def analyse(self, setup: Setup) -> Any:
        """What `set_up` needs to know of the pattern. The order stays in `setup.analyses`, even on a Halt."""
        if self.method.symmetric and not setup.matrix.traits.hermitian:
            raise failure(needs_hermitian(setup.matrix.traits))
        if self.preconditioner.analyse is None:
            return None
        return self.preconditioner.analyse(setup, setup.analyses.setdefault(self.preconditioner_name, Analysis()))

    def set_up(self, setup: Setup, analysed: Any) -> Preconditioned:
        row = self.preconditioner
        return row.set_up(setup) if row.analyse is None else row.set_up(setup, analysed)

    def build(self, setup: Setup) -> Preconditioned:
        return self.set_up(setup, self.analyse(setup))


@functools.lru_cache(maxsize=256)
def candidate(name: str) -> Candidate:
    first, _, second = name.partition("+")
    second = second or "gmres"
    if first not in PRECONDITIONERS:
        raise InputError(f"Unknown preconditioner {first!r}. Choose from: {', '.join(PRECONDITIONERS)}.")
    if second not in METHODS:
        raise InputError(f"Unknown method {second!r}. Choose from: {', '.join(METHODS)}.")
    if METHODS[second].symmetric and not PRECONDITIONERS[first].symmetric:
        raise InputError(f"{second} needs a symmetric preconditioner, and {first} is not one.")
    return Candidate(first, second, PRECONDITIONERS[first], METHODS[second])


XABCLIB = tuple(name for name, row in PRECONDITIONERS.items() if row.xabclib)
CANDIDATES = tuple(
    candidate(f"{name}+{method}").name for name, row in PRECONDITIONERS.items() for method in row.methods
)


def candidate_names(candidates: str | Iterable[str], method: str = "auto") -> tuple[str, ...]:
    """A named method takes the place of each candidate's own, and leaves out those that it cannot use."""
    if isinstance(candidates, str):
        known = {"all": CANDIDATES, "xabclib": XABCLIB}.get(candidates)
        if known and method == "auto":
            return known
        candidates = known or candidates.split(",")
    if not isinstance(candidates, Iterable) or not (names := list(candidates)):
        raise InputError('candidates must be "all", "xabclib", or a list with at least one name.')
    chosen = [candidate(str(name).strip()) for name in names]
    if method != "auto":
        symmetric = candidate(f"none+{method}").method.symmetric
        usable = [each for each in chosen if each.preconditioner.symmetric or not symmetric] or chosen
        chosen = [candidate(f"{each.preconditioner_name}+{method}") for each in usable]
    return tuple(dict.fromkeys(each.name for each in chosen))
