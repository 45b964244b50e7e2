"""Fields in NumPy's files."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.saving import replacing
from precondor_stencil.equation import PhaseField

FORMAT_VERSION = 1
LARGEST_BYTES = 2**33


def read_arrays(path: Path, *needed: str) -> dict[str, Array]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > LARGEST_BYTES:
                raise ValueError(f"it unpacks to more than {LARGEST_BYTES >> 30} GiB")
            arrays = {name: np.asarray(array) for name, array in archive.items()}
    except (ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as an .npz file: {error}.") from None
    if (version := arrays.get("format_version", np.array(FORMAT_VERSION)).tolist()) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this Precondor reads version {FORMAT_VERSION}.")
    if missing := [name for name in needed if name not in arrays]:
        raise InputError(f"{path} has no array named {missing[0]!r}. It has: {', '.join(arrays) or 'none'}.")
    return arrays


def constants(arrays: dict[str, Array], **given: float | None) -> PhaseField:
    """Those given, else the file's own, else the defaults."""
    stored = {name: arrays[name].squeeze().tolist() for name in PhaseField.__dataclass_fields__ if name in arrays}
    return PhaseField(**stored | {name: value for name, value in given.items() if value is not None})


def write_arrays(path: Path, field: PhaseField, **arrays: Any) -> None:
    known = {name: value for name, value in vars(field).items() if value is not None}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, **known, **arrays)
