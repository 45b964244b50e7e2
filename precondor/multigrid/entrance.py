"""Takes vectors from the caller's numbering and units into the finest level's, and back."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, unsigned
from precondor.compiled.operator import Operator, apply, bind
from precondor.compiled.team import Team, share, span
from precondor.cost import work
from precondor.multigrid.numbering import ABSENT, Numbering


class _Move(NamedTuple):
    sources: Array
    scale: Array


class _Entrance(NamedTuple):
    inward: _Move
    inner: Any
    outward: _Move
    b: Array
    x: Array
    board: Array


def entered(inner: Operator, numbering: Numbering, scale: Array, team: Team) -> Operator:
    """S·inner·S, where S is the scale, in the caller's numbering."""
    unknowns = numbering.unknowns
    inward = _Move(unknowns.clip(0).view(np.uint32), scale * (unknowns != ABSENT))
    b, x = np.empty((2, len(scale)), inner.dtype)
    state = _Entrance(inward, inner, _Move(numbering.slots, scale[numbering.slots]), b, x, team.board)
    return Operator(_bind, state, inner.dtype, inner.work + work.permuting_there_and_back(len(scale)))


@kernel
def _move_part(move: _Move, x: Array, y: Array, part: int, parts: int) -> None:
    mine = span(len(y), part, parts)
    for i in range(unsigned(mine.start), unsigned(mine.stop)):
        y[i] = move.scale[i] * x[move.sources[i]]


@kernel
def _apply(state: _Entrance, b: Array, x: Array) -> None:
    share(state.board, _move_part, (state.inward, b, state.b))
    apply(state.inner, state.b, state.x)
    share(state.board, _move_part, (state.outward, state.x, x))


@kernel
def _bind(handle: Array, state: _Entrance, vector: Array) -> None:
    bind(handle, _apply, state, vector)
