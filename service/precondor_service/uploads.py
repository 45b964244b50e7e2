"""Takes files from a request: the multipart fields `matrix` and `rhs`, or else the raw body."""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import anyio
from fastapi import Depends, HTTPException, Query, Request
from starlette.types import Message

from precondor.errors import InputError, TooLargeError
from precondor.files.request import Hints
from precondor_service.form import save_form
from precondor_service.jobs import File, Upload
from precondor_service.scratch import restored

_EXAMPLE = "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 4\n1 2 -1\n2 2 3\n"
_SLOWEST_BYTES_A_SECOND = 1000  # on average, or a trickle could hold its place in the queue for ever
_FILE = {"type": "string", "format": "binary"}


class Gate:
    """Bounds the requests that are under way, from the first byte of the upload to the answer."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity

    @contextlib.contextmanager
    def admission(self) -> Iterator[None]:
        if self._room <= 0:
            raise HTTPException(503, "All workers are busy, and the queue is full.", {"Retry-After": "2"})
        self._room -= 1
        try:
            yield
        finally:
            self._room += 1


def file_body(*optional: str) -> dict[str, Any]:
    """For the OpenAPI description."""
    form = {"type": "object", "required": ["matrix"], "properties": dict.fromkeys(("matrix", *optional), _FILE)}
    content = {
        "multipart/form-data": {"schema": form, "example": {"matrix": _EXAMPLE}},
        "application/octet-stream": {"schema": _FILE, "example": _EXAMPLE},
    }
    return {"requestBody": {"required": True, "content": content}}


def bounded(request: Request, limit: int) -> Request:
    """The same request, refused as soon as its body is known to pass `limit` bytes, or stalls."""
    too_large = f"The request passes the limit of {limit:,} bytes."
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLargeError(too_large)
    received, patience = 0, request.app.state.limits.stall_seconds
    began = anyio.current_time()

    async def receive() -> Message:
        nonlocal received
        lag = max(anyio.current_time() - began - received / _SLOWEST_BYTES_A_SECOND, 0)
        try:
            with anyio.fail_after(patience - lag):
                message = await request.receive()
        except TimeoutError:
            cause = f"The upload stalled, or fell behind a kilobyte a second, for {patience:g} seconds."
            raise HTTPException(408, cause, {"Connection": "close"}) from None
        received += len(message.get("body", b""))
        if received > limit:
            raise TooLargeError(too_large)
        return message

    return Request(request.scope, receive)


async def hints(
    name: Annotated[str | None, Query(description="The matrix, in a file that holds several")] = None,
    layout: Annotated[
        Literal["sparse", "dense", "csr", "csc"] | None, Query(description="Of a table, or of a matrix's arrays")
    ] = None,
    index_base: Annotated[int | None, Query(ge=0, le=1)] = None,
    symmetry: Annotated[
        Literal["symmetric", "hermitian", "general"] | None, Query(description="Of one triangle")
    ] = None,
    decimal: Literal[".", ","] | None = None,
    precision: Annotated[
        Literal["single", "double", "quad"] | None, Query(description="Of PETSc's binary numbers")
    ] = None,
    rhs_name: Annotated[str | None, Query(description="b, in a file that holds several vectors")] = None,
    rhs_layout: Annotated[Literal["sparse", "dense"] | None, Query(description="Of b's table alone")] = None,
) -> Hints:
    return Hints(**locals())


def _check_query(request: Request) -> None:
    """A misspelt option or hint would otherwise leave its default in force."""
    operation = request.app.openapi()["paths"][request.scope["route"].path]["post"]
    known = [parameter["name"] for parameter in operation["parameters"]]
    for name in request.query_params:
        if name not in known:
            raise InputError(f"The query has an option named {name!r}. This route takes: {', '.join(known)}.")


async def uploaded(request: Request, given: Annotated[Hints, Depends(hints)]) -> AsyncIterator[Upload]:
    """Files that a worker can open, and that are gone when the request ends."""
    _check_query(request)
    state = request.app.state
    request = bounded(request, state.limits.upload_bytes)
    with state.gate.admission(), tempfile.TemporaryDirectory(prefix="request-", dir=restored(state.scratch)) as folder:
        matrix, rhs = Path(folder, "matrix"), Path(folder, "rhs")
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            await save_form(request, Path(folder), (matrix.name, rhs.name))
            if not matrix.exists():
                raise InputError("The form has no field named 'matrix'.")
            if rhs.exists() and not rhs.stat().st_size:
                raise InputError("The field 'rhs' is empty. Send b in it, or leave it out.")
        else:
            await save_body(request, matrix)
        yield Upload(File(matrix, given), File(rhs, given) if rhs.exists() else None)


async def save_body(request: Request, path: Path) -> None:
    async with await anyio.open_file(path, "wb") as file:
        async for piece in request.stream():
            await file.write(piece)
