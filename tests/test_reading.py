"""Every file format: clean, as people save it, and damaged."""

import bz2
import csv
import gzip
import io
import lzma
import random
import tarfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import precondor
from precondor import InputError
from precondor.matrix.files import read_file
from precondor.matrix.stored import FileLimits
from tests import systems
from tests.running import matrix_market

A = systems.scattered(7, 3, 0.3)
B = np.arange(1.0, 8)
BANNER = b"%%MatrixMarket matrix coordinate real general\n"
CLEAN = BANNER + b"% a comment\n2 2 3\n1 1 1.5E+03\n2 1 -2.0\n2 2 0.25\n"
HARWELL_BOEING = (
    b"A small symmetric matrix with a right-hand side                         KEY\n"
    b"             5             1             1             2             1\n"
    b"RSA                        3             3             4             0\n"
    b"(4I1)           (4I1)           (1P,3D10.3)         (3F5.1)\n"
    b"F                          1             0\n"
    b"1345\n1323\n 4.000D+00-1.000D-01 5.000D 00\n 6.000D+00\n  1.0  2.0 -3.5\n"
)


def read(content):
    return precondor.read_system(io.BytesIO(content))


def saved(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def petsc(A, b, integer=">i4", scalar=">f8"):
    parts = [[1211216, *A.shape, A.nnz], np.diff(A.indptr), A.indices]
    matrix = b"".join(np.array(part, integer).tobytes() for part in parts) + A.data.astype(scalar).tobytes()
    return matrix + np.array([1211214, len(b)], integer).tobytes() + b.astype(scalar).tobytes()


def bundle(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def harwell_boeing(A):
    text = io.StringIO()
    scipy.io.hb_write(text, sp.csc_array(A))
    return text.getvalue().encode()


WITH_B = {
    "bundle": bundle({"m/m_aux.mtx": CLEAN, "m/m_b.mtx": matrix_market(B[:, None]), "m/m.mtx": matrix_market(A)}),
    "rb bundle": bundle({"m/m.rb": harwell_boeing(A), "m/m_b.mtx": matrix_market(B[:, None])}),
    "mat": saved(scipy.io.savemat, {"A": A, "b": B, "note": "text"}),
    "mat problem": saved(scipy.io.savemat, {"Problem": {"A": A, "b": B[:, None], "id": 3}}, do_compression=True),
    "petsc": petsc(A, B),
    "petsc 64": petsc(A, B, ">i8"),
    "petsc complex": petsc(A, B, scalar=">c16"),
    "dense npz": saved(np.savez, A=A.toarray(), b=B),
}
FILES = WITH_B | {
    "mtx": matrix_market(A),
    "array mtx": matrix_market(A.toarray()),
    "hb": harwell_boeing(A),
    "npy": saved(np.save, A.toarray()),
    "mat by another name": saved(scipy.io.savemat, {"stiffness": A, "n": 7}),
    **{
        f"{layout} npz": saved(sp.save_npz, A.asformat(layout), compressed=False)
        for layout in ("csr", "csc", "coo", "bsr", "dia")
    },
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_every_format_reads_as_written(name, compress):
    matrix, b = read(compress(FILES[name]))
    assert isinstance(matrix, sp.csr_array)
    assert np.array_equal(matrix.toarray(), A.toarray())
    assert np.array_equal(b, B) if name in WITH_B else b is None


def test_files_found_in_the_wild(test_data):
    rows = list(csv.DictReader((test_data / "formats/expected.csv").read_text().splitlines()))
    assert len(rows) > 30
    for row in rows:
        path = test_data / "formats" / row["file"]
        if row["result"] != "read":
            with pytest.raises(
                InputError, match=next(w for w in ("infinite", "more entries", "HTML") if w in row["result"])
            ):
                precondor.read_system(path)
            continue
        matrix = precondor.read_system(path)[0]
        assert (*matrix.shape, matrix.count_nonzero()) == tuple(int(row[k]) for k in ("rows", "columns", "nonzeros")), (
            row
        )
        assert abs(matrix).sum() == pytest.approx(float(row["sum_abs"]), rel=1e-9), row


@pytest.mark.parametrize("layout", ["coordinate", "array"])
@pytest.mark.parametrize(
    ("symmetry", "dtype"),
    [("symmetric", float), ("skew-symmetric", float), ("hermitian", complex), ("general", complex)],
)
def test_symmetries_and_fields(layout, symmetry, dtype):
    M = systems.scattered(6, 0, 0.4, dtype)
    M = {"symmetric": M + M.T, "skew-symmetric": M - M.T, "hermitian": M + M.conj().T, "general": M}[symmetry]
    assert np.array_equal(
        read(matrix_market(M.toarray() if layout == "array" else M, symmetry=symmetry))[0].toarray(), M.toarray()
    )


def test_patterns_are_ones_zeros_are_kept_and_repeats_add_up():
    assert read(BANNER.replace(b"real", b"pattern") + b"2 2 1\n2 1\n")[0].toarray().tolist() == [[0, 0], [1, 0]]
    assert read(BANNER + b"2 2 3\n1 1 0\n2 2 1\n2 2 2\n")[0].data.tolist() == [0, 3]


AS_SAVED = {
    "byte order mark": lambda text: b"\xef\xbb\xbf" + text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "CR": lambda text: text.replace(b"\n", b"\r"),
    "upper case": bytes.upper,
    "lower case": bytes.lower,
    "blank lines": lambda text: text.replace(b"\n", b"\n\n"),
    "no last newline": bytes.rstrip,
    "trailing spaces": lambda text: text.replace(b"\n", b"  \n"),
    "Latin-1": lambda text: text.replace(b"comment", b"r\xe9sum\xe9").replace(b"small", b"sm\xe5ll"),
}


@pytest.mark.parametrize("change", AS_SAVED)
def test_text_as_it_is_really_saved(change):
    assert read(AS_SAVED[change](CLEAN))[0].toarray().tolist() == [[1500, 0], [-2, 0.25]]
    matrix, b = read(AS_SAVED[change](HARWELL_BOEING))
    assert matrix.toarray().tolist() == [[4, 0, -0.1], [0, 5, 0], [-0.1, 0, 6]]
    assert b.tolist() == [1, 2, -3.5]


@pytest.mark.parametrize(("old", "new"), [(b"E+03", b"D+03"), (b"1.5E+03", b"+1.5+003"), (b" ", b"\t"), (b"%%", b" %")])
def test_matrix_market_quirks(old, new):
    assert read(CLEAN.replace(old, new))[0].toarray().tolist() == [[1500, 0], [-2, 0.25]]


def test_one_triangle_without_a_banner_gets_a_warning():
    with pytest.warns(precondor.PrecondorWarning, match="one triangle"):
        assert read(CLEAN.removeprefix(BANNER))[0][0, 1] == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace(b"0.25", b"0,25"), "line 6.*point for decimals"),
        (CLEAN.replace(b"2 1 ", b"0 1 "), "line 5.*count from 1"),
        (CLEAN.replace(b" -2.0", b""), "line 5.*expected 3"),
        (CLEAN.replace(b"-2.0", b"-2.0abc"), "line 5.*not a number"),
        (CLEAN.replace(b"-2.0", b"nan"), "line 5.*NaN"),
        (CLEAN.replace(b"-2.0", b"1e999"), "line 5.*too large"),
        (CLEAN.replace(b"0.25\n", b"1.5e"), "line 6"),
        (CLEAN.replace(b"0.25", b"1\0"), "line 6"),
        (CLEAN[:-9], "line 5.*cut off"),
        (CLEAN + b"1 2 1\n", "line 7.*more entries"),
        (CLEAN.replace(b"general", b"symmetric").replace(b"1 1 1", b"1 2 1"), "line 4.*both triangles"),
        (CLEAN.replace(b"real", b"integer"), "line 6.*fraction"),
        (BANNER + b"3000000000 3000000000 1\n1 1 1\n", "passes the limit"),
        (BANNER + b"9 9 2000000000\n1 1 1\n", "cut off"),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (b"", "empty"),
        (b"<html>Not found</html>", "HTML"),
        (gzip.compress(CLEAN)[:-6], "cut off"),
        (HARWELL_BOEING[:-27], "line 8.*cut off"),
        (HARWELL_BOEING.replace(b"1323", b"1023"), "line 7.*row 0"),
        (HARWELL_BOEING.replace(b"1345", b"1435"), "line 6.*pointers"),
        (HARWELL_BOEING.replace(b"RSA", b"RSE"), "not an assembled"),
        (HARWELL_BOEING.replace(b"  2.0", b"   20"), "line 10.*no decimal point"),
        (FILES["petsc"][:-3], "cut off"),
        (saved(np.savez, A=np.array([{}], object)), "pickled"),
        (saved(scipy.io.savemat, {"K": A, "M": A}), "2 matrices"),
        (b"MATLAB 7.3 MAT-file".ljust(126) + b"IM", "-v7"),
        (bundle({"notes.txt": b"x"}), "no member"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(matrix_market(systems.poisson(60))),
        saved(sp.save_npz, systems.poisson(60)),
        saved(scipy.io.savemat, {"A": systems.poisson(60)}, do_compression=True),
    ],
    ids=["gzip", "npz", "mat"],
)
def test_limits_hold_after_decompression(content):
    assert len(content) < 100_000
    for limits in (FileLimits(decompressed_bytes=100_000), FileLimits(rows=3599)):
        with pytest.raises(InputError, match="limit"):
            read_file(io.BytesIO(content), limits, with_rhs=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*FILES, "fortran"])
def test_mutated_files_are_read_or_refused_but_never_crash(name, rounds=250):
    dice, refused = random.Random(name), 0
    for _ in range(rounds):
        content = bytearray(
            FILES.get(name, HARWELL_BOEING).rstrip(b"\0") if "bundle" in name else FILES.get(name, HARWELL_BOEING)
        )
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(content) + 1)
            content[at : at + dice.choice((0, 1, 1, 1, 4, 10**6))] = dice.choice(
                (b"", b"\xff", b"\0", b"9", b"-", b"\n", dice.randbytes(1))
            )
        try:
            matrix = read_file(io.BytesIO(content), FileLimits(10_000, 10**6), with_rhs=True)[0]
        except InputError:
            refused += 1
        else:
            matrix.check_format()
            assert np.isfinite(matrix.data).all()
    assert refused > rounds // 10


@pytest.mark.parametrize("seed", range(5))
def test_any_double_reads_back_exactly(seed):
    values = np.random.default_rng(seed).integers(0, 2**64, 2000, np.uint64).view(float)
    values = values[np.isfinite(values)]
    text = f"%%MatrixMarket matrix array real general\n{len(values)} 1\n" + "\n".join(map(repr, values.tolist()))
    assert np.array_equal(read(text.encode())[0].toarray().ravel(), values)
