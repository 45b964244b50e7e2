"""How B = L·D·U is stored.

L and U have unit diagonals. Each panel has a *lower* half, with its columns of L. In an LU it also has an *upper* half,
with Uᵀ in the same layout; otherwise U is Lᵀ or Lᴴ, and D may have 2 × 2 blocks. A panel's top is its *square*, whose
unknowns are *fully summed*: no later panel changes them. Pivots are sought only there.

One that is too small is *delayed*: its row and column join the square of the panel's parent (Duff and Reid, 1983). The
rows below a square never change, so only the panels that delay or receive such a pivot move to a larger place.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.lanes import LINE_BYTES
from precondor.factor.supernodal.panels import WIDEST, Layout

DIAGONAL, BELOW, INVERSE_DIAGONAL, INVERSE_BELOW = range(4)
OVERHANG = LINE_BYTES // 4  # entries past the end of an array that a load of whole lanes may touch

STORED = np.dtype(
    [
        ("slot", np.int64),  # where its square's names and pivots begin
        ("width", np.int32),  # pivots that it took; its other columns hold what is left of the delayed ones
        ("summed", np.int32),  # columns in all
        ("height", np.int64),
        ("rows", np.int64),  # its row i, below the square, is rows[this + i]
        ("lower", np.int64),  # where the values begin
        ("upper", np.int64),
    ]
)


class Form(Enum):
    GENERAL, SYMMETRIC, HERMITIAN = range(3)

    @property
    def halves(self) -> int:
        return 2 if self is Form.GENERAL else 1


@dataclass
class Room:
    """What delayed pivots need beyond the layout. It is kept with the analysis, so the next matrix begins with it."""

    entries: int = 0
    slots: int = 0
    width: int = WIDEST


class Factor(NamedTuple):
    """The first n slots are those of the layout. A panel that has moved takes later ones."""

    panels: Array
    rows: Array
    values: Array
    halves: int
    hermitian: bool
    names: Array  # for each half and slot: the row of B, or the column
    pivots: Array  # for each slot: D's diagonal, the entry below it, and the same of D⁻¹

    @property
    def taken(self) -> Array | slice:
        """The slots of the pivots, in the order of their elimination."""
        widths = self.panels["width"]
        if widths.sum() == self.names.shape[1]:
            return slice(None)
        ends = np.cumsum(widths)
        slots: Array = np.repeat(self.panels["slot"] - ends + widths, widths) + np.arange(ends[-1])
        return slots


def empty_factor(layout: Layout, form: Form, dtype: Any, room: Room) -> Factor:
    entries, slots = form.halves * layout.entries, layout.n + room.slots
    values = np.empty(entries + room.entries + OVERHANG, dtype)
    values[entries:] = 0
    panels = np.empty(len(layout.panels) - 1, STORED)
    names, pivots = np.zeros((form.halves, slots), np.uint32), np.zeros((4, slots), dtype)
    return Factor(panels, layout.rows, values, form.halves, form is Form.HERMITIAN and dtype.kind == "c", names, pivots)


def resized(factor: Factor, entries: int, slots: int) -> Factor:
    """Uses `factor` up. Its values grow or shrink where they lie, if the system allows."""
    factor.values.resize(entries + OVERHANG, refcheck=False)
    kept = min(slots, factor.names.shape[1])
    names, pivots = (np.zeros((len(part), slots), part.dtype) for part in (factor.names, factor.pivots))
    names[:, :kept], pivots[:, :kept] = factor.names[:, :kept], factor.pivots[:, :kept]
    return factor._replace(names=names, pivots=pivots)
