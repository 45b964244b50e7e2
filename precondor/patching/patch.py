"""Turns the patch on and off.

SciPy's `spsolve`, `splu` and `factorized` check and convert their arguments, and then call the extension module
`_superlu`. Standing in for that module serves every reference to them, however early it was taken, and leaves their
types, warnings and errors to SciPy.
"""

from typing import Self

from scipy.sparse.linalg._dsolve import linsolve

from precondor.locks import Lock
from precondor.patching.report import Calls, Tally, in_words
from precondor.patching.stand_in import StandIn

_LOCK = Lock()


class Patch:
    """Holds until `undo` is called, or its `with` block ends."""

    def __init__(self, eager: bool) -> None:
        self._tally = Tally()
        with _LOCK:
            if not isinstance(linsolve._superlu, StandIn):
                linsolve._superlu = StandIn(linsolve._superlu)
            self._stand_in = stand_in = linsolve._superlu
            stand_in.patches = stand_in.patches | {self._tally: eager}

    def undo(self) -> None:
        """Gives the calls back to SciPy, once every other patch has been undone too. Factors that exist still work."""
        with _LOCK:
            stand_in = self._stand_in
            stand_in.patches = {tally: eager for tally, eager in stand_in.patches.items() if tally is not self._tally}
            if not stand_in.patches and linsolve._superlu is stand_in:
                linsolve._superlu = stand_in.theirs
                stand_in.forget()

    @property
    def calls(self) -> list[Calls]:
        """Records with `function`, `server`, `reason`, `count` and `seconds`. `factorized` counts as `splu`."""
        return self._tally.calls()

    def report(self) -> str:
        """The same in words. The time of `splu` is that of factorising, without the solves that follow."""
        return in_words(self.calls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def patch_scipy(*, eager: bool = False) -> Patch:
    """From now on, serves SciPy's `spsolve`, `splu` and `factorized` in every module and thread of this process.

    Shift-invert `eigsh` and `eigs`, and the stiff integrators, call those. A call stays with SciPy if it is too small
    to gain, if SciPy would finish before our kernels were ready, or if the matrix is singular or not finite.

    Args:
        eager: Serves small calls too, and waits for kernels to compile. This is slower, and meant for testing.

    Returns:
        The patch, which is also a context manager. It has `undo()`, `report()` and `calls`.
    """
    return Patch(bool(eager))
