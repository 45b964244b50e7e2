"""How B = L·D·U is stored.

L and U have unit diagonals. The first *half* of the values holds L's panels, each column by column. An LU has a
second half, with Uᵀ in the same layout; otherwise U is Lᵀ or Lᴴ, and D may have 2 × 2 blocks. A panel's top is its
*square*. Pivots are sought only there, and the rows of other panels know nothing of their exchanges.
"""

from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.lanes import LINE_BYTES
from precondor.factor.supernodal.panels import Layout

DIAGONAL, BELOW, INVERSE_DIAGONAL, INVERSE_BELOW = range(4)
OVERHANG = LINE_BYTES // 4  # entries past the end of an array that a load of whole lanes may touch


class Form(Enum):
    GENERAL, SYMMETRIC, HERMITIAN = range(3)

    @property
    def halves(self) -> int:
        return 2 if self is Form.GENERAL else 1


class Factor(NamedTuple):
    panels: Array
    rows: Array
    values: Array
    halves: int
    hermitian: bool
    moved: Array  # for each half and pivot: the row of B, or the column, that it came from
    pivots: Array  # D's diagonal, the entries below it, and the same of D⁻¹
    doubtful: Array  # for each panel: how many pivots were raised, or may be only rounding errors


def empty_factor(layout: Layout, form: Form, dtype: Any) -> Factor:
    n, values = int(layout.panels["first"][-1]), np.empty(form.halves * layout.entries + OVERHANG, dtype)
    values[-OVERHANG:] = 0
    moved = np.tile(np.arange(n, dtype=np.uint32), (form.halves, 1))
    hermitian = form is Form.HERMITIAN and dtype.kind == "c"
    pivots, doubtful = np.zeros((4, n), dtype), np.zeros(len(layout.panels), np.int32)
    return Factor(layout.panels, layout.rows, values, form.halves, hermitian, moved, pivots, doubtful)
