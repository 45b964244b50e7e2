"""Every file format: clean, as people save it, and damaged."""

import bz2
import csv
import decimal
import gzip
import io
import lzma
import pickle
import random
import subprocess
import sys
import tarfile
import zipfile
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from PIL import Image

import precondor
from precondor import InputError
from precondor.files.read import read_file
from precondor.files.request import FileLimits, Request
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


def read(content, rhs=None, **hints):
    return precondor.read_system(io.BytesIO(content), rhs and io.BytesIO(rhs), **hints)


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


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def matlab_hdf5(fill):
    """MATLAB's header lies in the space that HDF5 leaves to its user."""
    file = io.BytesIO()
    with h5py.File(file, "w", userblock_size=512) as root:
        fill(root)
    return b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + file.getvalue()[128:]


def matlab_73(variables):
    def numbers(values):
        return (
            np.ascontiguousarray(values).view([("real", float), ("imag", float)])
            if values.dtype.kind == "c"
            else values
        )

    def fill(group, variables):
        for name, value in variables.items():
            if isinstance(value, dict):
                fill(group.create_group(name), value)
            elif sp.issparse(value):
                member, value = group.create_group(name), value.tocsc()
                member.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
                member.update(data=numbers(value.data), ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
            else:
                group.create_dataset(name, data=numbers(value.reshape(len(value), -1).T), compression="gzip")
            group[name].attrs["MATLAB_class"] = np.bytes_("struct" if isinstance(value, dict) else "double")

    return matlab_hdf5(lambda root: fill(root, variables))


def triplets(A, base=1, **options):
    entries = A.tocoo()
    return saved(np.savetxt, np.c_[entries.row + base, entries.col + base, entries.data], **options)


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
    "npz of K and f": saved(np.savez, K=A.toarray(), f=B, u=-B),
    "mat of K and f": saved(scipy.io.savemat, {"K": A, "f": B, "u": -B}),
    "mat 7.3": matlab_73({"K": A, "F": B}),
    "mat 7.3 problem": matlab_73({"Problem": {"A": A.toarray(), "b": B}}),
    "zip": zipped({"run/": b"", "run/k.mtx": matrix_market(A), "run/k_b.txt": saved(np.savetxt, B), "README": b"?"}),
    "zip from a Mac": zipped({"A.npz": saved(sp.save_npz, A), "b.npy": saved(np.save, B), "__MACOSX/._A.npz": b"?"}),
    "tar": bundle({"./rhs.csv": saved(np.savetxt, B), "./k.mtx.gz": gzip.compress(matrix_market(A))}),
}
FILES = WITH_B | {
    "mtx": matrix_market(A),
    "array mtx": matrix_market(A.toarray()),
    "hb": harwell_boeing(A),
    "triplets": triplets(A),
    "triplets from 0": triplets(A, 0, delimiter=",", fmt=["%d", "%d", "%.17g"]),
    "dense text": saved(np.savetxt, A.toarray()),
    "npy by columns": saved(np.save, np.asfortranarray(A.toarray())),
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


def test_unsigned_integers_as_scipy_writes_them():
    content = matrix_market(sp.csr_array(np.array([[3, 0], [1, 2]], np.uint64)))
    assert read(content)[0].toarray().tolist() == [[3, 0], [1, 2]]
    assert read(BANNER.replace(b"real", b"unsigned-integer") + b"1 1 1\n1 1 7\n")[0].data.tolist() == [7]


@pytest.mark.parametrize(
    ("layout", "values"),
    [
        (b"(3(1X,E10.3))", b"  4.000E+00 -1.000E-01  5.000E+00\n  6.000E+00\n"),
        (b"(1X,3E10.3)", b"  4.000E+00-1.000E-01 5.000E+00\n  6.000E+00\n"),
        (b"(3EN12.3)", b"   4.000E+00-100.000E-03   5.000E+00\n   6.000E+00\n"),
        (b"(3E8.1)", b"  4.0+00 -1.0-01  0.5+01\n  6.0+00\n"),
    ],
)
def test_fortrans_formats(layout, values):
    content = HARWELL_BOEING.replace(b"(1P,3D10.3)", layout)
    content = content.replace(b" 4.000D+00-1.000D-01 5.000D 00\n 6.000D+00\n", values)
    assert read(content)[0].toarray().tolist() == [[4, 0, -0.1], [0, 5, 0], [-0.1, 0, 6]]


@pytest.mark.parametrize("sides", [b"  1.0  2.0\n  3.0  4.0\n  5.0  6.0\n", b"  1.0  2.0\n  3.0\n  4.0  5.0\n  6.0\n"])
def test_right_hand_sides_run_together_or_each_begin_a_line(sides):
    content = HARWELL_BOEING.replace(b"(3F5.1)", b"(2F5.1)").replace(b"  1             0", b"  2             0")
    assert read(content.replace(b"  1.0  2.0 -3.5\n", sides))[1].tolist() == [[1, 4], [2, 5], [3, 6]]


def test_a_bundle_cut_anywhere_is_refused():
    content = bundle({"m/m.mtx": matrix_market(A), "m/m_b.mtx": matrix_market(B[:, None])})
    for end in range(512, len(content.rstrip(b"\0")) + 512, 128):
        with pytest.raises(InputError, match="cut off"):
            read(content[:end])


@pytest.mark.parametrize("name", ["mtx", "array mtx", "mat", "mat 7.3", "petsc", "csr npz", "npy", "zip"])
def test_a_cut_file_is_called_cut(name):
    fixed = {"mtx": A, "array mtx": A.toarray()}
    content, whole = saved(scipy.io.mmwrite, fixed[name], precision=17) if name in fixed else FILES[name], 0
    for end in range(16, len(content) - 1, 1 + len(content) // 700):
        try:
            matrix, b = read(content[:end])
        except InputError as error:
            assert "cut off" in str(error), (end, error)
        else:  # between two variables
            assert (matrix != A).nnz == 0 and (b is None or np.array_equal(b, B)), end
            whole += 1
    assert whole <= 3


def test_a_table_cut_within_a_line_is_called_cut():
    content = triplets(A, fmt=["%d", "%d", "%.16e"])
    for end in range(content.rindex(b"\n", 0, -1) + 2, len(content) - 1):
        with pytest.raises(InputError, match="cut off"):
            read(content[:end])
    assert (read(content[:-1])[0] != A).nnz == 0


@pytest.mark.parametrize("write", [lambda **arrays: saved(np.savez, **arrays), lambda **arrays: matlab_73(arrays)])
def test_which_vector_is_b(write):
    M = A.toarray()
    assert np.array_equal(read(write(A=M, y=B, times=B[:3]))[1], B)
    assert np.array_equal(read(write(A=M, x=-B, y=B))[1], B)
    assert read(write(A=M, x=B))[1] is None
    for first, second in (("y", "z"), ("f", "rhs")):
        content = write(A=M, **{first: B, second: -B})
        with pytest.raises(InputError, match=f"--rhs-name.*{second}"):
            read(content)
        assert np.array_equal(read(content, rhs_name=second)[1], -B)
        assert np.array_equal(read(FILES["mtx"], content, rhs_name=first)[1], B)
    with pytest.raises(InputError, match="6 x 1, but the matrix has 7"):
        read(write(A=M, rhs=B[:6]))


def test_a_hint_names_b_in_an_archive():
    content = zipped({"k.mtx": matrix_market(A), "f.txt": saved(np.savetxt, B), "rhs.npy": saved(np.save, -B)})
    with pytest.raises(InputError, match="--rhs-name"):
        read(content)
    assert np.array_equal(read(content, rhs_name="rhs.npy")[1], -B)


@pytest.mark.parametrize("heading", ["n,rhs", "k,b", "eq,f", "No,force"])
def test_a_headed_index_column_is_no_right_hand_side(heading):
    assert np.array_equal(read(FILES["mtx"], saved(np.savetxt, np.c_[B, B / 8], "%g", ",", header=heading))[1], B / 8)
    with pytest.raises(InputError, match="no column of values"):
        read(FILES["mtx"], saved(np.savetxt, B, "%g,", header=heading))


@pytest.mark.parametrize(
    "columns",
    [(B, B / 8), (B - 1, B / 8), (100 + 3 * B, B / 8), (B[::-1], B[::-1] / 8), (B / 8, B), (B, B**0, B / 8)],
    ids=["from 1", "from 0", "labels", "backwards", "last", "triplets"],
)
@pytest.mark.parametrize("heading", ["", "Knoten"])
def test_any_other_index_column_needs_the_hint(columns, heading):
    table = np.column_stack(columns)
    side = saved(np.savetxt, table, header=heading)
    with pytest.raises(InputError, match="--layout"):
        read(FILES["mtx"], side)
    assert np.array_equal(read(FILES["mtx"], side, layout="sparse")[1], B / 8)
    assert np.array_equal(read(FILES["dense text"], side, rhs_layout="sparse")[1], B / 8)
    assert np.array_equal(read(FILES["triplets"], side, rhs_layout="dense")[1], table)


def test_a_hint_names_the_matrix_among_several():
    for content, name in (
        (saved(scipy.io.savemat, {"K": A, "M": 2 * A, "f": B}), "M"),
        (matlab_73({"K": A, "M": 2 * A, "f": B}), "M"),
        (
            zipped({"d/k.mtx": matrix_market(A), "d/m.mtx": matrix_market(2 * A), "f.txt": saved(np.savetxt, B)}),
            "m.mtx",
        ),
    ):
        with pytest.raises(InputError, match=f"--name.*{name}"):
            read(content)
        matrix, b = read(content, name=name)
        assert np.array_equal(matrix.toarray(), 2 * A.toarray()) and np.array_equal(b, B)


def test_a_second_matrix_is_not_taken_for_b():
    assert read(saved(scipy.io.savemat, {"A": A, "B": A}))[1] is None
    assert read(zipped({"A.mtx": matrix_market(A), "B.mtx": matrix_market(A)}))[1] is None


def test_complex_numbers_in_a_version_73_file():
    matrix, b = read(matlab_73({"A": A * (1 + 2j), "b": B * 1j}))
    assert np.array_equal(matrix.toarray(), A.toarray() * (1 + 2j)) and np.array_equal(b, B * 1j)


def test_a_version_73_file_that_matlab_wrote():
    path = Path(scipy.io.matlab.__file__).parent / "tests/data/testhdf5_7.4_GLNX86.mat"
    np.testing.assert_allclose(precondor.read_matrix(path).toarray(), [np.arange(9) * np.pi / 4])


def test_a_version_73_file_cannot_read_other_files(tmp_path):
    (tmp_path / "other").write_bytes(B.tobytes())

    def fill(root):
        root.create_dataset("A", (1, 7), float, external=tmp_path / "other").attrs["MATLAB_class"] = np.bytes_("double")

    with pytest.raises(InputError, match="another file"):
        read(matlab_hdf5(fill))


@pytest.mark.parametrize("size", [1, 2, 3])
def test_one_triangle_from_petsc_is_never_read_in_silence(size):
    whole = systems.poisson(6).toarray()
    blocks = np.arange(36) // size
    half = sp.csr_array(sp.bsr_array(whole * (blocks[:, None] <= blocks), blocksize=(size, size)))
    with pytest.raises(InputError, match=r"SBAIJ.*--symmetry"):
        read(petsc(half, np.ones(36)))
    assert np.array_equal(read(petsc(half, np.ones(36)), symmetry="symmetric")[0].toarray(), whole)
    assert np.array_equal(read(petsc(half, np.ones(36)), symmetry="general")[0].toarray(), half.toarray())
    with pytest.raises(InputError, match="neither"):
        read(FILES["petsc"], symmetry="symmetric")


def npy_header(shape, dtype="u1"):
    return saved(np.lib.format.write_array_header_1_0, {"descr": dtype, "fortran_order": False, "shape": shape})


def declared_in_hdf5(root):
    root.create_dataset("A", (40_000, 40_000), float, chunks=(10, 10)).attrs["MATLAB_class"] = np.bytes_("double")


HUGE = 2_000_000_000


def declared():
    return {
        "mtx rows": BANNER + b"%d %d 1\n1 1 1\n" % (HUGE, HUGE),
        "mtx entries": BANNER + b"9 9 %d\n1 1 1\n" % HUGE,
        "mtx array": BANNER.replace(b"coordinate", b"array") + b"7000 7000\n1\n",
        "triplets": b"1 1 1.5\n%d %d 1.5\n" % (HUGE, HUGE),
        "hb": HARWELL_BOEING.replace(b"            4  ", b"   %d  " % HUGE),
        "hb sides": HARWELL_BOEING.replace(b"         1             0", b"  40000000             0"),
        "npy": gzip.compress(npy_header((7000, 7000)) + b"\1" * 49_000_000, 1),
        "npy vector": npy_header((49_000_000,)),
        "npz": zipped({"A.npy": npy_header((7000, 7000))}),
        "sparse npz": zipped(
            {"format.npy": saved(np.save, b"csr"), "shape.npy": saved(np.save, [9, 9]), "data.npy": npy_header((HUGE,))}
        ),
        "mat": saved(scipy.io.savemat, {"A": np.ones((7000, 7000), np.uint8)}, do_compression=True),
        "mat 7.3": matlab_hdf5(declared_in_hdf5),
        "hdf5": matlab_hdf5(declared_in_hdf5)[512:],
        "octave": b"# name: A\n# type: matrix\n# rows: 40000\n# columns: 40000\n 1\n",
        "hypre": b"0 %d 0 %d\n0 0 1\n%d 0 1\n" % (HUGE, HUGE, HUGE),
        "petsc": np.array([1211216, 9, 9, HUGE], ">i4").tobytes(),
        "petsc dense": np.array([1211216, 7000, 7000, -1], ">i4").tobytes(),
        "petsc vector": np.array([1211214, HUGE], ">i4").tobytes(),
        "zip": zipped({"a.mtx": BANNER + b"9 9 %d\n" % HUGE}),
    }


CAPPED = """
import resource, sys, h5py, precondor.files.read as files, scipy.io
from precondor.files.request import FileLimits, Request
files.read_matrix(sys.argv[1])
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + (300 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[2:]:
    try:
        files.read_file(path, Request(FileLimits(50_000_000, 4 << 30, 180_000_000, 20_000_000), with_rhs=True))
    except ValueError as error:
        print(error.code)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_a_declared_size_is_refused_before_it_is_allocated(tmp_path):
    files = declared()
    for name, content in ({"small": HARWELL_BOEING} | files).items():
        (tmp_path / name).write_bytes(content)
    codes = subprocess.check_output([sys.executable, "-c", CAPPED, "small", *files], cwd=tmp_path, text=True).split()
    assert dict(zip(files, codes, strict=True)) == dict.fromkeys(files, "too_large")


def test_lines_are_counted_through_a_long_comment():
    with pytest.raises(InputError, match="line 3000003: 'x' is not a number"):
        read(gzip.compress(BANNER + b"%\n" * 3_000_000 + b"1 1 1\n1 1 x\n"))


def test_one_triangle_without_a_banner_needs_the_hint():
    bare = CLEAN.removeprefix(BANNER)
    with pytest.raises(InputError, match=r"one triangle.*--symmetry"):
        read(bare)
    assert read(bare, symmetry="symmetric")[0].toarray().tolist() == [[1500, -2], [-2, 0.25]]
    assert read(bare, symmetry="general")[0].toarray().tolist() == [[1500, 0], [-2, 0.25]]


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
        (b"%PDF-1.7\n1 0 obj\n", "PDF"),
        (b"Octave-1-L\0\1\0\0\0A", r"Octave's binary.*-v7"),
        (pickle.dumps(A), "pickle"),
        (b"\7\0\0\1", "binary data in no format"),
        *((saved(Image.new("L", (4, 4)).save, kind), "a picture") for kind in ("png", "jpeg", "gif", "tiff", "bmp")),
        (b"<html>Not found</html>", "HTML"),
        (gzip.compress(CLEAN)[:-6], "cut off"),
        (gzip.compress(HARWELL_BOEING + b" 1.0\n" * 200_000)[:-6], "cut off"),
        (HARWELL_BOEING[:-27], "line 8.*cut off"),
        (HARWELL_BOEING.replace(b"1323", b"1023"), "line 7.*row 0"),
        (HARWELL_BOEING.replace(b"1345", b"1435"), "line 6.*pointers"),
        (HARWELL_BOEING.replace(b"RSA", b"RSE"), "not an assembled"),
        (HARWELL_BOEING.replace(b"  2.0", b"   20"), "line 10.*no decimal point"),
        (FILES["petsc"][:-3], "cut off"),
        (saved(np.savez, A=np.array([{}], object)), "pickled"),
        (saved(scipy.io.savemat, {"K": A, "M": A}), "2 matrices"),
        (FILES["mat 7.3"][:-300], "cut off"),
        (bundle({"notes.txt": b"x"}), "no member"),
        (zipped({"a.mtx": CLEAN, "c.mtx": CLEAN}), "2 files.*--name"),
        (zipped({"a.zip": zipped({"a.mtx": CLEAN})}), "within an archive"),
        (zipped({"xl/workbook.xml": b"<"}), "as CSV"),
        (FILES["zip"][:-40], "cut off"),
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
            read_file(io.BytesIO(content), Request(limits))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*(name for name in FILES if "7.3" not in name), "fortran"])
def test_mutated_files_are_read_or_refused_but_never_crash(name, rounds=250):
    dice, refused = random.Random(name), 0
    for _ in range(rounds):
        content = bytearray(FILES.get(name, HARWELL_BOEING))
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(content.rstrip(b"\0")) + 1)
            content[at : at + dice.choice((0, 1, 1, 1, 4, 10**6))] = dice.choice(
                (b"", b"\xff", b"\0", b"9", b"-", b"\n", dice.randbytes(1))
            )
        try:
            matrix = read_file(io.BytesIO(content), Request(FileLimits(10_000, 10**6), with_rhs=True)).A
        except InputError:
            refused += 1
        else:
            matrix.check_format()
            assert np.isfinite(matrix.data).all()
    assert refused > rounds // 10


@pytest.mark.parametrize("seed", range(3))
def test_decimals_round_as_python_rounds_them_even_beside_a_tie(seed):
    dice, words = random.Random(seed), ["9007199254740993", "1e23", "0.000", "-0", "00012.5e-0003", "4.9e-324"]
    for _ in range(3000):
        low = dice.uniform(1, 10) * 10.0 ** dice.choice((0, 15, 17, dice.randint(-305, 305)))
        tie = (Fraction(low) + Fraction(np.nextafter(low, np.inf))) / 2
        exact = decimal.Context(prec=800).divide(tie.numerator, tie.denominator)
        words += [f"{exact:.{dice.choice((3, 15, 16, 17, 18, 19, 22, 70))}e}", f"-{low:.25f}"[: 340 * (low > 1)] or "1"]
    text = f"%%MatrixMarket matrix array real general\n{len(words)} 1\n" + "\n".join(words)
    assert read(text.encode())[0].toarray().ravel().tolist() == list(map(float, words))


@pytest.mark.parametrize("seed", range(5))
def test_any_double_reads_back_exactly(seed):
    values = np.random.default_rng(seed).integers(0, 2**64, 2000, np.uint64).view(float)
    values = values[np.isfinite(values)]
    text = f"%%MatrixMarket matrix array real general\n{len(values)} 1\n" + "\n".join(map(repr, values.tolist()))
    assert np.array_equal(read(text.encode())[0].toarray().ravel(), values)
