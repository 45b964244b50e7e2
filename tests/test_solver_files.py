"""The files that users of hypre, AmgX, PETSc and Octave have, and sparse matrices saved as their arrays."""

import io
import math
import random
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import precondor
from precondor import InputError
from precondor.files.read import read_file
from precondor.files.request import FileLimits, Request
from precondor_cli.systems import read as read_for_the_command
from tests import systems
from tests.test_reading import AS_SAVED, bundle, petsc, read, saved, zipped

K = np.array([[2, -1, 0], [-1, 2, -0.5], [0, -0.25, 2]])
F = np.array([1, 0.5, -2])
CSR, CSC, COO = sp.csr_array(K), sp.csc_array(K), sp.coo_array(K)
OCTAVE = Path(__file__).parent / "octave"
ENTRIES = b"1 1 2\n1 2 -1\n2 1 -1\n2 2 2\n2 3 -0.5\n3 2 -0.25\n3 3 2\n"
AMGX = b"%%MatrixMarket matrix coordinate real general\n"
PETSC_ROWS = b"row 0: (0, 2.)  (1, -1.) \nrow 1: (0, -1.)  (1, 2.)  (2, -0.5) \nrow 2: (1, -0.25)  (2, 2.) \n"
PETSC_MATRIX = b"Mat Object: 1 MPI process\n  type: seqaij\n" + PETSC_ROWS
PETSC_VECTOR = b"Vec Object: 2 MPI processes\n  type: mpi\nProcess [0]\n1.\n0.5\nProcess [1]\n-2.\n"
SYSTEMS = {
    "AmgX": AMGX + b"%%AMGX 1 1 rhs\n3 3 7\n" + ENTRIES + b"1\n0.5\n-2\n",
    "AmgX's writer": AMGX + b"%%NVAMG 1 1 sorted rhs solution\n3 3 7\n" + ENTRIES + b"3\n1\n0.5\n-2\n3\n0\n0\n0\n",
    "AmgX's diagonal": AMGX
    + b"%%AMGX base0 diagonal rhs\n3 3 4\n0 1 -1\n1 0 -1\n1 2 -.5\n2 1 -.25\n2 \n2 \n2 \n1 .5 -2\n",
    "PETSc": PETSC_MATRIX + PETSC_VECTOR,
    "PETSc for MATLAB": b"%Mat Object: 1 MPI process\n%  type: seqaij\n% Size = 3 3 \n% Nonzeros = 7 \n"
    + b"zzz = zeros(7,3);\nzzz = [\n%s];\n Mat_0 = spconvert(zzz);\n" % ENTRIES
    + b"%Vec Object: 1 MPI process\n%  type: seq\nVec_1 = [\n1\n0.5\n-2\n];\n",
    "Octave": b"# name: K\n# type: sparse matrix\n# nnz: 7\n# rows: 3\n# columns: 3\n%s\n\n" % ENTRIES
    + b"# name: y\n# type: matrix\n# rows: 3\n# columns: 1\n 1\n 0.5\n -2\n",
}


def assert_system(found, A=K, b=F):
    assert np.array_equal(found[0].toarray(), A) and np.array_equal(found[1], b)


def hypre_files(*cuts):
    files = {}
    for rank, (first, end) in enumerate(zip((0, *cuts), (*cuts, 3), strict=True)):
        rows, bounds = range(first, end), f"{first} {end - 1}"
        entries = "".join(f"{i} {j} {K[i, j]:.14e}\n" for i in rows for j in np.flatnonzero(K[i]))
        files[f"A.{rank:05}"] = f"{bounds} {bounds}\n{entries}".encode()
        files[f"A_b.{rank:05}"] = (f"{bounds}\n" + "".join(f"{i} {F[i]:.14e}\n" for i in rows)).encode()
    return files


@pytest.mark.parametrize("change", [name for name in AS_SAVED if "case" not in name])
@pytest.mark.parametrize("name", SYSTEMS)
def test_a_system_in_text(name, change):
    assert_system(read(AS_SAVED[change](SYSTEMS[name])))


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_system_cut_after_any_line_gives_no_wrong_number(name):
    lines = SYSTEMS[name].splitlines(keepends=True)
    for count in range(1, len(lines)):
        try:
            A, b = read(b"".join(lines[:count]))
        except InputError as error:
            assert "cut off" in str(error) or "but the matrix has 3 rows" in str(error), (count, error)
        else:
            assert np.array_equal(A.toarray(), K) and b is None, count


@pytest.mark.parametrize("content", [*SYSTEMS.values(), *hypre_files().values()], ids=[*SYSTEMS, "hypre", "hypre's b"])
def test_mutated_text_is_read_or_refused(content, rounds=300):
    dice, refused = random.Random(content), 0
    for _ in range(rounds):
        at, new = (
            dice.randrange(len(content)),
            dice.choice((b"", b"0", b"99999999999", b"-", b"\n", b" ", b"i)", b"\xff")),
        )
        mutated = content[:at] + new + content[at + dice.choice((0, 1, 1, 5, 30, 999)) :]
        try:
            read_file(io.BytesIO(mutated), Request(FileLimits(10_000, 10**6), with_rhs=True)).A.check_format()
        except InputError:
            refused += 1
    assert refused > rounds // 10


@pytest.mark.parametrize("cuts", [(), (2,), (1, 1, 2), (0, 3)])
def test_hypre_writes_a_file_for_each_rank(tmp_path, cuts):
    files = hypre_files(*cuts)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert_system(precondor.read_system(tmp_path / "A", tmp_path / "A_b"))
    assert_system(read_for_the_command(tmp_path / f"A.{len(cuts):05}", None, {}))
    assert_system(read_for_the_command(tmp_path / "A", None, {}))
    assert_system(read(zipped(files)))
    assert_system(read(bundle(files)))
    assert_system(read(*(b"".join(text for name, text in files.items() if name.startswith(s)) for s in ("A.", "A_"))))


@pytest.mark.parametrize("missing", ["A.00000", "A.00001", "A.00002", "A_b.00001"])
def test_a_missing_rank_is_noticed(missing):
    with pytest.raises(InputError, match="one file for each rank"):
        read(zipped({name: text for name, text in hypre_files(1, 2).items() if name != missing}))


def test_amgx_keeps_its_diagonal_blocks_by_rows():
    content = AMGX + b"%%NVAMG 2 2 diagonal sorted rhs\n2 2 0\n1 2 3 4 \n2\n5\n6\n"
    assert_system(read(content), [[1, 2], [3, 4]], [5, 6])


def test_petscs_text_in_complex_numbers():
    matrix = b"Mat Object: 1 MPI process\n  type: seqaij\nrow 0: (0, 2. + 1e-05 i) (1, -1.) \nrow 1: (1, 3. - 2. i)\n"
    vector = b"Vec Object: 1 MPI process\n  type: seq\n1. - 0.5 i\n2.\n"
    assert_system(read(matrix, vector), [[2 + 1e-5j, -1], [0, 3 - 2j]], [1 - 0.5j, 2])
    with pytest.raises(InputError, match="--symmetry"):
        read(matrix.replace(b"seqaij", b"seqsbaij"))


def test_several_objects_from_petsc():
    assert_system(read(PETSC_ROWS, PETSC_VECTOR))
    with pytest.raises(InputError, match="heading"):
        read(SYSTEMS["PETSc"].replace(b"Mat Object", b"Mat\xc2\xa0Object"))
    named = PETSC_VECTOR.replace(b"Object:", b"Object: rhs")
    assert_system(read(PETSC_MATRIX + PETSC_VECTOR.replace(b"0.5", b"7.") + named))
    content = petsc(2 * CSR, -F) + petsc(CSR, F)
    with pytest.raises(InputError, match=r"2 matrices.*--name"):
        read(content)
    assert_system(read(content, name="2"))
    assert_system(read(content, name="2", rhs_name="1"), b=-F)


def quad(values):
    def bits(value):
        exponent = math.floor(math.log2(abs(value)))
        fraction = round((abs(value) / Fraction(2) ** exponent - 1) * 2**112)
        return (value < 0) << 127 | exponent + 16383 << 112 | fraction

    return b"".join((bits(value) if value else 0).to_bytes(16) for value in values)


def petsc_in_quad(A, b, divisor):
    header = petsc(A.real, b.real)[: 4 * (4 + A.shape[0] + A.nnz)]
    entries, side = ([Fraction(value) / divisor for value in part.view(float)] for part in (A.data, b))
    return header + quad(entries) + np.array([1211214, len(b)], ">i4").tobytes() + quad(side)


CHAIN = sp.csr_array([[2.0, -1, 0], [-1, 2, -1], [0, -1, 2]])
PLAIN = {
    "chain": CHAIN,
    "grid": systems.poisson(4),
    "flow": systems.convection(4),
    "random": systems.scattered(9, 1, 0.4),
}


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("scale", [1, 0.1, 4096, 1 + 2j, 0.3 - 0.7j])
def test_petscs_types_of_the_same_size(name, scale):
    A = PLAIN[name] * scale
    b = A @ np.arange(1.0, A.shape[0] + 1)
    for scalar in (">c16", ">f8")[: 1 + np.isrealobj(b)]:
        assert_system(read(petsc(A, b, scalar=scalar)), A.toarray(), b)
    with pytest.raises(InputError, match=r"--precision.*single"):
        read(petsc(A, b, scalar=">c8"))
    assert_system(read(petsc(A, b, scalar=">c8"), precision="single"), A.toarray().astype("c8"), b.astype("c8"))
    for divisor in (1, 3):
        content = petsc_in_quad(A, b, divisor)
        if np.isrealobj(b):
            with pytest.raises(InputError, match=r"--precision.*quad"):
                read(content)
        found = read(content, precision="quad" if np.isrealobj(b) else None)
        np.testing.assert_allclose(found[0].toarray(), A.toarray() / divisor, rtol=4e-16)
        np.testing.assert_allclose(found[1], b / divisor, rtol=4e-16)


def test_single_precision_and_a_file_cut_to_its_length():
    A = systems.convection(4)
    whole, single = (petsc(A, np.empty(0), scalar=scalar)[:-8] for scalar in (">f8", ">f4"))
    assert (read(single)[0] != A.astype("f4")).nnz == 0
    for content in (whole[: len(single)], petsc(A, np.empty(0), scalar=">c16")[: len(whole)]):
        with pytest.raises(InputError, match="cut off"):
            read(content)


def test_files_that_octave_wrote():
    A, b = np.array([[2, -1, 0], [-1, 2, -1 / 3], [0, -0.25, 2]]), np.array([1, 1 / 3, -2])
    assert_system(precondor.read_system(OCTAVE / "system.txt"), A, b)
    with pytest.raises(InputError, match=r"none is named A.*'K'; 'M'"):
        precondor.read_matrix(OCTAVE / "every_type.txt")
    matrices = {"K": A, "M": 2 * A, "G": A, "D": 2 * np.eye(3), "L": A > 0, "E": 0 * A, "I": np.rint(4 * A)}
    for name, matrix in (matrices | {"Z": A * (1 + 2j), "Y": A * (1 + 2j), "S": A.astype("f4")}).items():
        assert_system(precondor.read_system(OCTAVE / "every_type.txt", name=name), matrix, b)
    for name, vector in (("z", 1j * b), ("r", [1, 2, 3])):
        assert_system(precondor.read_system(OCTAVE / "every_type.txt", name="K", rhs_name=name), A, vector)


def in_hdf5(file, arrays, **attributes):
    with h5py.File(file, "w") as root:
        root.update(arrays)
        if attributes:
            root["K"].attrs.update(attributes)


CONTAINERS = {
    "npz": lambda arrays: saved(np.savez, **arrays),
    "mat": lambda arrays: saved(scipy.io.savemat, {name: np.asarray(each, float) for name, each in arrays.items()}),
    "hdf5": lambda arrays: saved(in_hdf5, arrays),
}
ARRAYS = {
    "csr": {"values": CSR.data, "col_ind": CSR.indices, "row_ptr": CSR.indptr},
    "csc from 1": {"nzval": CSC.data, "rowval": CSC.indices + 1, "colptr": CSC.indptr + 1},
    "Fortran": {"a": CSR.data, "ja": CSR.indices + 1, "ia": CSR.indptr + 1},
    "coo": {"K_data": COO.data, "K_row": COO.row, "K_col": COO.col, "K_shape": K.shape},
    "coo from 1": {"V": COO.data, "I": COO.row + 1, "J": COO.col + 1},
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", ARRAYS)
def test_arrays_whose_names_tell_the_layout(name, container):
    assert_system(read(CONTAINERS[container](ARRAYS[name] | {"b": F})))


@pytest.mark.parametrize("container", CONTAINERS)
def test_scipys_names_do_not_tell_csr_from_csc(container):
    def stored(A):
        return CONTAINERS[container]({"data": A.data, "indices": A.indices, "indptr": A.indptr, "shape": A.shape})

    for A in (CSR, CSC):
        with pytest.raises(InputError, match=r"transpose.*--layout"):
            read(stored(A))
        assert_system(read(stored(A), saved(np.savetxt, F), layout=A.format))
    for A in (CHAIN, CSR[:2], CSC[:2]):
        assert np.array_equal(read(stored(A))[0].toarray(), A.toarray())
    with pytest.raises(InputError, match="--symmetry"):
        read(stored(sp.triu(CHAIN, format="csr")), layout="csr")


def test_a_sparse_matrix_comes_before_the_arrays_that_it_was_assembled_from():
    assert_system(read(saved(scipy.io.savemat, ARRAYS["coo from 1"] | {"K": 2 * CSR, "f": F})), 2 * K)


def test_a_group_in_hdf5_states_its_layout():
    arrays = {"K/data": CSC.data, "K/indices": CSC.indices, "K/indptr": CSC.indptr, "f": F}
    assert_system(read(saved(in_hdf5, arrays, h5sparse_format="csc", h5sparse_shape=K.shape)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"row_ptr": CSR.indptr[:-1]}, "do not fit"),
        ({"col_ind": CSR.indices + 0.5}, "whole numbers"),
        ({"col_ind": CSR.indices + 1, "shape": K.shape}, "must be < 3"),
        ({"shape": (4, 4)}, "do not fit the shape"),
        ({"shape": (4, 3)}, "do not fit the shape"),
    ],
)
def test_arrays_must_fit_each_other(change, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(np.savez, **ARRAYS["csr"] | change))
