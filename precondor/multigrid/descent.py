"""Builds a hierarchy, level by level. Nothing is drawn at random."""

from dataclasses import dataclass, field

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.compiled.sparse import Rows
from precondor.compiled.team import SOLO, Team
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.cost.logbook import LOGGER
from precondor.errors import Halt, Status
from precondor.multigrid import rotations
from precondor.multigrid.advection import keep_upwind
from precondor.multigrid.blocks import Blocks, adjoint_of, bsr_of, diagonal_of
from precondor.multigrid.coarsening import Grid, Scheme, Transfer
from precondor.multigrid.crew import Crew
from precondor.multigrid.hierarchy import Hierarchy, Level
from precondor.multigrid.level import Transfers, smoother_of, transfers_of
from precondor.multigrid.low_order import at_vertices, low_order
from precondor.multigrid.numbering import ABSENT, Numbering, in_blocks, unchanged
from precondor.multigrid.products import galerkin

_COARSEST = 60  # unknowns
_LEAST_COARSENING = 0.85
_MOST_ENTRIES = 8  # in all levels, over the finest's
_TEAM_FROM = 60_000  # entries
_ENTRANCE_VECTORS, _CYCLE_VECTORS, _GRID_VECTORS = 7, 4, 4
_PURPOSE = "a level of multigrid"
_TWICE_BELOW = 0.3  # of the finest level's work: what one more visit to a level may add. Each next one gets half


@dataclass
class Choices:
    """How a matrix was coarsened. `build` fills it in, and follows what is there already.

    All but `by_level` tell of the mesh, and so they hold whatever becomes of the values.
    """

    numbering: Numbering
    is_surveyed: bool = False
    low_order: Transfer | None = None
    places: Array | None = None
    by_level: list[Array] = field(default_factory=list)


def build(rows: Rows, modes: Array | None, scheme: Scheme, choices: Choices, team: Team, budget: Budget) -> Hierarchy:
    unknowns = choices.numbering.unknowns
    budget.reserve(_ENTRANCE_VECTORS * len(unknowns) * rows.values.itemsize, _PURPOSE)
    if modes is not None:
        modes = modes[unknowns] * (unknowns != ABSENT)[:, None]
    with np.errstate(all="ignore"):
        descent = _Descent(rows, modes, scheme, choices, team, budget)
        scale = descent.scale
        while len(descent.scale) > _COARSEST:
            if not descent.add_level():
                return Hierarchy(choices.numbering, scale, descent.levels, None, team)
        return Hierarchy(choices.numbering, scale, descent.levels, _dense_inverse(descent.grid), team)


class _Descent:
    """`grid` is the level that is next to be added."""

    def __init__(
        self, rows: Rows, modes: Array | None, scheme: Scheme, choices: Choices, team: Team, budget: Budget
    ) -> None:
        self._scheme, self._choices, self._team, self._budget = scheme, choices, team, budget
        matrix = in_blocks(rows, choices.numbering, modes, Crew(team.size, budget))
        self.grid = Grid(matrix, diagonal_of(matrix), modes)
        self.levels: list[Level] = []
        self._finest, self._entries, self._repeats = len(matrix.values), 0, 1

    @property
    def scale(self) -> Array:
        return self.grid.diagonal.scale

    def add_level(self) -> bool:
        """False if no coarser one can follow it."""
        matrix, budget, vector = self.grid.matrix, self._budget, self.grid.diagonal.entries.nbytes
        entries, crew = len(matrix.values), Crew(self._team.size, budget).suited_to(matrix)
        is_callers = not self.levels and self._choices.numbering.unchanged
        self._entries += entries
        LOGGER.debug("Multigrid level %d: %d unknowns and %d entries.", len(self.levels), len(self.scale), entries)
        budget.reserve(_CYCLE_VECTORS * vector, _PURPOSE)
        budget.spend(work.multigrid_level(len(matrix.columns), len(self.scale)))
        with budget.holding((not is_callers) * matrix.bytes + _GRID_VECTORS * vector, _PURPOSE):
            smoother = smoother_of(self.grid, self._team if entries >= _TEAM_FROM else SOLO, crew)
            transfer = self._transfer(crew) if self._entries <= _MOST_ENTRIES * self._finest else None
            coarse_size = transfer.prolong.span * len(transfer.prolong.wide) if transfer else 0
            if transfer and 0 < coarse_size <= _LEAST_COARSENING * len(self.scale):
                self.levels.append(Level(smoother, self._descend(transfer, crew), self._visits(entries)))
                return True
        self.levels.append(Level(smoother, None, 1))
        return False

    def _descend(self, transfer: Transfer, crew: Crew) -> Transfers:
        prolong, scale = transfer.prolong, self.scale
        with self._budget.holding(2 * prolong.bytes, _PURPOSE):
            restrict = transfer.restrict or adjoint_of(prolong)
            coarse = galerkin(restrict, self.grid.matrix, prolong, crew)
            if transfer.restrict:
                keep_upwind(coarse, self._scheme.flow_sign)
            with self._budget.holding(coarse.bytes, _PURPOSE):
                self.grid = Grid(coarse, diagonal_of(coarse), transfer.coarse_modes)
                return transfers_of(restrict, prolong, scale, self.scale, crew)

    def _visits(self, entries: int) -> int:
        """A second one nearly solves the level, but would square a divergence."""
        converges = self._scheme.symmetric or (self._scheme.flow_sign and self._choices.numbering.size == 1)
        visits = 2 if converges and self._repeats**2 * entries < _TWICE_BELOW * self._finest else 1
        self._repeats *= visits
        return visits

    def _transfer(self, crew: Crew) -> Transfer:
        choices, grid = self._choices, self.grid
        if not (self.levels or choices.is_surveyed):
            choices.low_order = low_order(grid, crew.budget)
        depth = len(self.levels) - bool(choices.low_order)
        if choices.low_order and depth < 0:
            return at_vertices(grid, choices.low_order.prolong, choices.low_order.choice)
        if depth == 0 and grid.modes is None and self._scheme.symmetric:
            if not choices.is_surveyed:
                choices.places = rotations.places(grid, self._scalar, crew.budget)
            grid = grid._replace(modes=None if choices.places is None else rotations.rigid_body_modes(choices.places))
        choices.is_surveyed = True
        earlier = choices.by_level[depth] if depth < len(choices.by_level) else None
        transfer = self._scheme.coarsen(grid._replace(depth=depth), earlier, crew)
        choices.by_level[depth : depth + 1] = [transfer.choice]
        return transfer

    def _scalar(self, matrix: Blocks) -> Operator:
        choices = Choices(unchanged(matrix.nodes), is_surveyed=True)
        return build(Rows(*matrix[:3]), None, self._scheme, choices, SOLO, self._budget).inverse(1).forward


def _dense_inverse(grid: Grid) -> Array:
    """A pseudo-inverse, since A may be singular."""
    scale = grid.diagonal.scale
    dense = scale[:, None] * bsr_of(grid.matrix).toarray() * scale
    if not np.isfinite(dense).all():
        raise Halt(Status.SETUP_FAILED, "a level of multigrid overflowed")
    inverse: Array = np.linalg.pinv(dense, 1e-11)
    return inverse
