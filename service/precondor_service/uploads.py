"""Takes a matrix from a request: the multipart field `matrix`, or else the raw body."""

import io
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import IO, Any

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.types import Message

from precondor.errors import InputError, TooLargeError
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.matrix.files import FileLimits, read_file

_FILE = {"type": "string", "format": "binary"}
MATRIX_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {
                "schema": {"type": "object", "required": ["matrix"], "properties": {"matrix": _FILE}}
            },
            "application/octet-stream": {"schema": _FILE},
        },
    }
}


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 1 << 30
    decompressed_bytes: int = 4 << 30
    rows: int = 50_000_000

    def read_matrix(self, file: IO[bytes]) -> Matrix:
        return as_matrix(read_file(file, FileLimits(self.rows, self.decompressed_bytes), with_rhs=False)[0])


def bounded(request: Request, limit: int) -> Request:
    """The same request, refused as soon as its body is known to pass `limit` bytes."""
    too_large = TooLargeError(f"The request passes the limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise too_large
        return message

    return Request(request.scope, receive)


async def uploaded_file(request: Request) -> AsyncIterator[IO[bytes]]:
    request = bounded(request, request.app.state.limits.upload_bytes)
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        async with request.form() as form:
            if (field := form.get("matrix")) is None:
                raise InputError("The form has no field named 'matrix'.")
            yield field.file if isinstance(field, UploadFile) else io.BytesIO(field.encode())
    else:
        with tempfile.SpooledTemporaryFile(1 << 20) as file:
            async for piece in request.stream():
                file.write(piece)
            file.seek(0)
            yield file
