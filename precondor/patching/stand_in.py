"""Takes the place of SciPy's `_superlu`, and decides who serves each call. It loads nothing until that will pay."""

import functools
import inspect
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from precondor.cost.logbook import LOGGER
from precondor.patching.forecast import superlu_seconds
from precondor.patching.report import Calls, Tally

if TYPE_CHECKING:
    from precondor.patching.serving import Server

_LEAST_ROWS, _LEAST_ENTRIES = 1500, 20_000  # below either, our fixed costs take most of SciPy's time
_LOAD_SECONDS, _COMPILE_SECONDS = 0.4, 20.0  # what SciPy must need, before it pays to load our kernels or compile them
_ORDERS = ("MMD_ATA", "MMD_AT_PLUS_A", "COLAMD", 1, 2, 3)  # by name or by number
_HINTS = ("DiagPivotThresh", "Equil", "PanelSize", "Relax", "SymmetricMode")
_LOADED = "precondor.factor.route"
_OWN_CALLER = "precondor.factor.superlu"


class Declined(Exception):
    """The call is left to SciPy, for the reason given."""


class Compressed(NamedTuple):
    """A matrix as `_superlu` takes it."""

    n: int
    data: Any
    indices: Any
    indptr: Any
    by_columns: bool


class StandIn:
    """`patches` has the tally of each patch in force, and whether it is eager. It is replaced, never changed."""

    def __init__(self, theirs: Any) -> None:
        self.theirs, self.patches = theirs, dict[Tally, bool]()
        self._server: Server | None = None
        self._their_seconds = 0.0  # on calls that waited for our kernels
        self._readers: set[Any] = set()  # the code of callers that have read L, U or a permutation

    def __getattr__(self, name: str) -> Any:
        return getattr(self.theirs, name)

    def forget(self) -> None:
        self._server = None

    def gssv(self, n: int, nnz: int, data: Any, indices: Any, indptr: Any, b: Any, csc: int, **named: Any) -> Any:
        A = Compressed(n, data, indices, indptr, bool(csc))
        theirs = functools.partial(self.theirs.gssv, n, nnz, data, indices, indptr, b, csc, **named)
        return self._served("spsolve", A, theirs, lambda server: (server.solve(A, b), 0), _objection(named))

    def gstrf(self, n: int, nnz: int, data: Any, indices: Any, indptr: Any, **named: Any) -> Any:
        A, (caller, module) = Compressed(n, data, indices, indptr, True), _caller()
        theirs = functools.partial(self.theirs.gstrf, n, nnz, data, indices, indptr, **named)
        if named.get("ilu") or module == _OWN_CALLER:
            return theirs()

        def ours(server: "Server") -> Any:
            copies = [each.copy() for each in (data, indices, indptr)]
            later = functools.partial(self.theirs.gstrf, n, nnz, *copies, **named)
            return server.factorise(A, later, lambda: self._readers.add(caller))

        objection = "its caller reads SciPy's own factors" if caller in self._readers else _objection(named)
        return self._served("splu", A, theirs, ours, objection)

    def _served(
        self, function: str, A: Compressed, theirs: Callable[[], Any], ours: Callable[["Server"], Any], objection: str
    ) -> Any:
        began, patches, server, is_waiting = time.perf_counter(), self.patches, "SciPy", False
        is_eager = any(patches.values())
        if not (is_eager or (A.n >= _LEAST_ROWS and len(A.data) >= _LEAST_ENTRIES)):
            objection = "too small to gain"
        try:
            if not objection:
                try:
                    result, objection = self._by_us(A, ours, is_eager)
                    server = "Precondor"
                    return result
                except Declined as declined:
                    objection, is_waiting = declined.args[0], isinstance(declined, NotReady)
                except Exception as error:  # whatever went wrong, SciPy's answer is the one that was asked for
                    LOGGER.info("A call goes to SciPy after an error.", exc_info=True)
                    objection = f"Precondor raised {type(error).__name__}"
            return theirs()
        finally:
            seconds = time.perf_counter() - began
            self._their_seconds += seconds * is_waiting
            for tally in patches:
                tally.add(Calls(function, server, objection, 1, seconds))

    def _by_us(self, A: Compressed, ours: Callable[["Server"], Any], is_eager: bool) -> tuple[Any, str]:
        """Waiting costs what SciPy has taken so far, and will take now. Once that passes the price, it is paid."""
        if not (A.n and np.isfinite(A.data).all()):
            raise Declined("the matrix is empty or not finite")
        waiting = functools.cache(lambda: self._their_seconds + superlu_seconds(A.n, A.indices, A.indptr))
        if not (is_eager or _LOADED in sys.modules or waiting() > _LOAD_SECONDS):
            raise NotReady("quicker than loading our kernels")
        from precondor.patching.serving import Server

        server = self._server = self._server or Server()
        return server.run(A, lambda: ours(server), lambda: is_eager or waiting() > _COMPILE_SECONDS)


class NotReady(Declined):
    pass


def _objection(named: dict[str, Any]) -> str:
    """Whoever fixes SuperLU's order wants its very factors. SciPy itself judges any option that is no mere hint."""
    options = {name: value for name, value in (named.get("options") or {}).items() if value is not None}
    order = options.pop("ColPerm", "COLAMD")
    is_usual = (order.upper() if isinstance(order, str) else order) in _ORDERS
    are_hints = all(name in _HINTS and isinstance(value, int | float) for name, value in options.items())
    return "" if is_usual and are_hints else "it has options for SuperLU"


def _caller() -> tuple[Any, str]:
    """The code that called `splu`, and its module."""
    frame = inspect.currentframe()
    for _ in range(3):
        frame = frame and frame.f_back
    return (frame.f_code, frame.f_globals.get("__name__", "")) if frame else (None, "")
