"""Takes files from a request: the multipart fields `matrix` and `rhs`, or else the raw body."""

import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import anyio
import anyio.to_thread
from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.types import Message

from precondor.errors import InputError, TooLargeError

_EXAMPLE = "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 4\n1 2 -1\n2 2 3\n"
_FILE = {"type": "string", "format": "binary"}


class Upload(NamedTuple):
    matrix: Path
    rhs: Path | None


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

    async def receive() -> Message:
        nonlocal received
        try:
            with anyio.fail_after(patience):
                message = await request.receive()
        except TimeoutError:
            raise HTTPException(408, f"Nothing arrived for {patience:g} seconds.", {"Connection": "close"}) from None
        received += len(message.get("body", b""))
        if received > limit:
            raise TooLargeError(too_large)
        return message

    return Request(request.scope, receive)


async def uploaded(request: Request) -> AsyncIterator[Upload]:
    """Files that a worker can open, and that are gone when the request ends."""
    request.app.state.workers.require_room()
    request = bounded(request, request.app.state.limits.upload_bytes)
    with tempfile.TemporaryDirectory(prefix="precondor-") as folder:
        matrix, rhs = Path(folder, "matrix"), Path(folder, "rhs")
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            async with request.form(max_files=4, max_fields=4) as form:
                if "matrix" not in form:
                    raise InputError("The form has no field named 'matrix'.")
                for path in (matrix, rhs):
                    field = form.get(path.name)
                    if isinstance(field, UploadFile):
                        await anyio.to_thread.run_sync(_save, field.file, path)
                    elif field is not None:
                        path.write_text(field, "utf-8", errors="replace")
        else:
            async with await anyio.open_file(matrix, "wb") as file:
                async for piece in request.stream():
                    await file.write(piece)
        # A browser sends an empty field for a file that was not chosen.
        yield Upload(matrix, rhs if rhs.exists() and rhs.stat().st_size else None)


def _save(source: IO[bytes], path: Path) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(source, file)
