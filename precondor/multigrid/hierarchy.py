"""The levels of multigrid, and one cycle over them."""

from typing import NamedTuple

import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.compiled.sparse import product_operator, rows_of
from precondor.compiled.team import Team
from precondor.factor.adjoint import TwoWay
from precondor.multigrid.cycle import cycle
from precondor.multigrid.entrance import entered
from precondor.multigrid.level import Smoother, Transfers, adjoint_smoother, adjoint_transfers
from precondor.multigrid.numbering import Numbering


class Level(NamedTuple):
    """`transfers` lead to the next level. A cycle on the level above comes here `visits` times."""

    smoother: Smoother
    transfers: Transfers | None
    visits: int


class Hierarchy(NamedTuple):
    """`coarsest` is a dense inverse, below the last level. There is none if that level could not be coarsened."""

    numbering: Numbering
    scale: Array
    levels: list[Level]
    coarsest: Array | None
    team: Team

    def inverse(self, sweeps: int) -> TwoWay:
        return TwoWay(self._operator(sweeps), lambda: self.adjoint()._operator(sweeps))

    def adjoint(self) -> "Hierarchy":
        levels = [
            Level(adjoint_smoother(smoother), transfers and adjoint_transfers(transfers), visits)
            for smoother, transfers, visits in self.levels
        ]
        return self._replace(levels=levels, coarsest=None if self.coarsest is None else self.coarsest.conj().T)

    def _operator(self, sweeps: int) -> Operator:
        below = None if self.coarsest is None else product_operator(rows_of(sp.csr_array(self.coarsest)))
        for smoother, transfers, visits in reversed(self.levels):
            below = cycle(smoother, transfers, below, sweeps, visits)
        assert below
        return entered(below, self.numbering, self.scale, self.team)
