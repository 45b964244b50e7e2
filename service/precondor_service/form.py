"""Saves the fields of a multipart form, byte for byte.

Starlette's own reader takes a form that ends early for a whole one, and decodes a field that has no file name as text.
"""

import contextlib
from collections.abc import Collection
from pathlib import Path
from typing import IO

import anyio.to_thread
from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from precondor.errors import InputError

_SHOWN_CHARACTERS = 40  # of a field's name


class _Fields:
    """Follows the parser's events. Each field goes to the file of its name in `folder`."""

    def __init__(self, folder: Path, names: Collection[str], files: contextlib.ExitStack) -> None:
        self._folder, self._names, self._files = folder, names, files
        self._header = self._value = self._name = b""
        self._file: IO[bytes]
        self.is_whole = False

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_value,
                "on_header_end": self._end_header,
                "on_headers_finished": self._open,
                "on_part_data": self._write,
                "on_end": self._end,
            },
        )

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _add_to_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._name = parse_options_header(self._value)[1].get(b"name", b"")
        self._header = self._value = b""

    def _open(self) -> None:
        name, self._name = self._name.decode(errors="replace"), b""
        if name not in self._names:
            raise InputError(
                f"The form has a field named {name[:_SHOWN_CHARACTERS]!r}. "
                f"Its fields are {' and '.join(map(repr, self._names))}; options go in the query."
            )
        if (path := self._folder / name).exists():
            raise InputError(f"The form has two fields named {name!r}.")
        self._file = self._files.enter_context(path.open("wb"))

    def _write(self, data: bytes, start: int, end: int) -> None:
        self._file.write(data[start:end])

    def _end(self) -> None:
        self.is_whole = True


async def save_form(request: Request, folder: Path, names: Collection[str]) -> None:
    """Refuses a field that is not among `names`, one that comes twice, and a form without its closing boundary."""
    if not (boundary := parse_options_header(request.headers["content-type"])[1].get(b"boundary")):
        raise InputError("The form's Content-Type names no boundary.")
    with contextlib.ExitStack() as files:
        fields = _Fields(folder, names, files)
        try:
            parser = fields.parser(boundary)
            async for piece in request.stream():
                await anyio.to_thread.run_sync(parser.write, piece)
        except FormParserError as error:
            raise InputError(f"The form is damaged: {error}") from None
    if not fields.is_whole:
        raise InputError("The form is cut off: it ends before its closing boundary.")
