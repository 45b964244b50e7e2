"""Tells a file's format by its content, whatever its name, and hands it to that format's reader."""

import functools
import io
import itertools
import re
import tokenize
import zipfile
from typing import IO, Any

from precondor.errors import InputError
from precondor.files.archives import read_tar, read_zip
from precondor.files.harwell_boeing import is_harwell_boeing, read_harwell_boeing
from precondor.files.hdf5 import read_hdf5
from precondor.files.hypre import is_hypre, read_hypre
from precondor.files.layouts import matrix_from, rhs_from
from precondor.files.matlab import read_matlab
from precondor.files.matrix_market import read_matrix_market
from precondor.files.npz import is_npz, read_npy, read_npz
from precondor.files.octave import is_octave, read_octave
from precondor.files.petsc import is_petsc, read_petsc
from precondor.files.petsc_text import is_petsc_text, read_petsc_text
from precondor.files.request import Request
from precondor.files.stored import Stored
from precondor.files.streams import decompressed
from precondor.files.table import read_table
from precondor.files.text import CUT_OFF, SAVE_FROM_OCTAVE, chunks_of, watching_the_end

# What NumPy, SciPy, h5py and zipfile raise on binary files that contradict themselves.
_DAMAGE = (
    ValueError,
    TypeError,
    IndexError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
)
_NESTED = "this is an archive within an archive. Unpack the outer one."
_HEAD, _MATLAB_HEADER = 4000, 128  # bytes
# How files begin that people pick by mistake, and what to tell them.
_FOREIGN = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0{4}": "a picture, not a matrix.",
    rb"%PDF-|%!PS": "a PDF or PostScript document, not a matrix.",
    rb"\xd0\xcf\x11\xe0": "an old Office document. Save the sheet as CSV.",
    rb"\xff\xfe|\xfe\xff|(?:[ -~]\0){8}|(?:\0[ -~]){8}": "UTF-16. Save text as UTF-8.",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "compressed with zstd, 7-Zip or RAR. Unpack it first.",
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded. Write the matrix with scipy.sparse.save_npz.",
    rb"Octave-1-[LB]": f"Octave's binary format. {SAVE_FROM_OCTAVE}",
    rb"%%NVAMGBinary": "AmgX's binary format. Write it with matrix_writer=matrixmarket.",
}


def read_stream(source: IO[bytes], request: Request, in_archive: bool = False) -> Stored:
    """Asked for a right-hand side, it gives that as A, even from a file that holds a whole system."""
    with decompressed(source, request.limits) as stream:
        try:
            stored = _read_binary(stream, request, in_archive)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"the file is damaged or cut off ({error}).") from error
        stored = stored or _read_text(stream, request)
    return Stored(stored.b) if request.rows is not None and stored.b is not None else stored


def _read_binary(stream: Any, request: Request, in_archive: bool) -> Stored | None:
    head, read_member = stream.peek(1000), functools.partial(read_stream, in_archive=True)
    if head[257:262] == b"ustar":
        if in_archive:
            raise InputError(_NESTED)
        return read_tar(stream, request, read_member)
    if head.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(stream.read())) as archive:
            request.limits.check_bytes(sum(member.file_size for member in archive.infolist()))
            if is_npz(archive):
                return read_npz(archive, request)
            if in_archive:
                raise InputError(_NESTED)
            return read_zip(archive, request, read_member)
    if head.startswith(b"\x93NUMPY"):
        return read_npy(stream, request)
    if head.startswith((b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT")) and len(head) <= _MATLAB_HEADER:
        raise InputError(f"the MATLAB file ends with its header. {CUT_OFF}")
    if head.startswith(b"MATLAB") and head[126:128] in (b"IM", b"MI"):
        return (read_hdf5 if head[512:].startswith(b"\x89HDF") else read_matlab)(stream.read(), request)
    if head.startswith(b"\x89HDF"):
        return read_hdf5(stream.read(), request)
    for start, what in _FOREIGN.items():
        if re.match(start, head, re.DOTALL):
            raise InputError(f"this is {what}")
    return read_petsc(stream, request) if is_petsc(head) else None


def _read_text(stream: Any, request: Request) -> Stored:
    if is_harwell_boeing(stream.peek(1000)):
        return read_harwell_boeing(chunks_of(stream), request)
    with watching_the_end(chunks_of(stream)) as chunks:
        opening = list(itertools.islice(chunks, 1))
        head, chunks = opening[0].text[:_HEAD] if opening else b"", itertools.chain(opening, chunks)
        if b"matrixmarket" not in head.lower():
            if is_octave(head):
                return read_octave(chunks, request)
            if is_petsc_text(head):
                return read_petsc_text(chunks, request)
            if is_hypre(head, request):
                return read_hypre(chunks, request)
        found = read_matrix_market(chunks, request)
        if isinstance(found, Stored):
            return found
        table = read_table(found, request.hints.decimal)
        return matrix_from(table, request) if request.rows is None else rhs_from(table, request, request.rows)
