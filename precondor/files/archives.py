"""Finds a system in a tar or zip archive: a SuiteSparse bundle, or a matrix and perhaps its b."""

import functools
import io
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import IO, Any

from precondor.errors import InputError
from precondor.files.doubts import which_name, which_rhs
from precondor.files.names import (
    MATRIX_SUFFIX,
    RHS_ENDINGS,
    all_ranks,
    companions,
    first_rank,
    has_known_suffix,
    is_clutter,
    stem_of,
)
from precondor.files.request import Openers, Request
from precondor.files.sides import rhs_request
from precondor.files.stored import Stored
from precondor.files.streams import naming
from precondor.files.variables import RHS_NAMES

ReadOne = Callable[[IO[bytes], Request], Stored]


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a header that is cut off or damaged for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise InputError(f"the archive is damaged or cut off ({error}).") from None


def read_tar(stream: IO[bytes], request: Request, read: ReadOne) -> Stored:
    """A bundle's matrix is read as it passes, and its many other members are not kept."""
    kept: Openers = {}
    bundled: dict[str, Stored] = {}
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictHeader) as archive:
        for member in archive:
            request.limits.check_bytes(member.size)
            if not member.isfile() or is_clutter(member.name) or not (content := archive.extractfile(member)):
                continue
            if _is_bundled(member.name) and not (bundled or request.hints.name or request.rows):
                with naming(member.name):
                    bundled[member.name] = read(content, request)
            elif (
                not bundled
                or request.hints.rhs_name
                or _is_bundled(member.name)
                or companions(min(bundled), [member.name])
            ):
                kept[member.name] = functools.partial(io.BytesIO, content.read())
    return _system(kept, request, read, bundled)


def read_zip(archive: zipfile.ZipFile, request: Request, read: ReadOne) -> Stored:
    names = [name for name in archive.namelist() if not (name.endswith("/") or is_clutter(name))]
    if {"xl/workbook.xml", "content.xml"} & set(names):
        raise InputError("this is a spreadsheet's workbook. Save the sheet as CSV.")
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError("the archive has a password. Unpack it first.")
    return _system({name: functools.partial(archive.open, name) for name in names}, request, read, {})


def _system(members: Openers, request: Request, read: ReadOne, bundled: dict[str, Stored]) -> Stored:
    def member(name: str, wanted: Request) -> Stored:
        ranks = {other: members[other] for other in all_ranks(name, members)}
        with naming(name), members[name]() as content:
            return read(content, replace(wanted, ranks=ranks))

    # The lowest rank's file stands for those of all ranks.
    names = [*bundled, *sorted({first_rank(name): name for name in sorted(members, reverse=True)}.values())]
    if chosen := _called(request.hints.rhs_name, [name for name in names if name in members]):
        request = replace(request, hints=replace(request.hints, rhs_name=None))
    if request.rows is not None:
        return member(_only_rhs(chosen or [name for name in names if _is_rhs(name)] or names), request)
    names = [name for name in names if name not in chosen]
    name = _matrix_name(names, request.hints.name)
    # The hint names either the member, or a variable within it.
    is_named = request.hints.name in (name, PurePosixPath(name).name)
    inner = replace(request, hints=replace(request.hints, name=None)) if is_named else request
    stored = bundled.get(name) or member(name, inner)
    others = [other for other in names if other != name and other in members]
    plain = [other for other in others if _is_plain_rhs(other) and not _is_bundled(name)]
    found = chosen or companions(name, others) or plain
    if not (request.with_rhs and found):
        return stored
    side = member(_only_rhs(found), rhs_request(request, stored))
    if side.A.shape == stored.A.shape != (1, 1) and not (chosen or _is_bundled(name)):  # a second matrix
        return stored
    return stored._replace(b=side.A)


def _called(wanted: str | None, names: list[str]) -> list[str]:
    return [name for name in names if wanted in (name, PurePosixPath(name).name)]


def _matrix_name(names: list[str], wanted: str | None) -> str:
    if chosen := _called(wanted, names):
        return chosen[0]
    rest = [name for name in names if not _is_rhs(name)] or names
    for likely in (_is_bundled, MATRIX_SUFFIX.search, has_known_suffix):
        rest = list(filter(likely, rest)) or rest
    if not rest:
        raise InputError("the archive has no member that could be a matrix.")
    rest = [name for name in rest if stem_of(PurePosixPath(name).name) == "A"] or rest
    if len(rest) > 1:
        raise which_name(f"the archive holds {len(rest)} files that could be the matrix.", rest)
    return rest[0]


def _only_rhs(names: list[str]) -> str:
    if not names:
        raise InputError("the archive has no member that could be b.")
    if len(names) > 1:
        raise which_rhs(names)
    return names[0]


def _is_bundled(name: str) -> bool:
    path = PurePosixPath(name)
    return path.stem == path.parent.name and path.suffix in (".mtx", ".rb")


def _is_plain_rhs(name: str) -> bool:
    return stem_of(PurePosixPath(name).name).lower() in RHS_NAMES


def _is_rhs(name: str) -> bool:
    return _is_plain_rhs(name) or stem_of(name).endswith(RHS_ENDINGS)
