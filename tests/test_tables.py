"""Matrices and right-hand sides in tables of text, as people save them."""

import random

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from precondor import InputError
from tests.running import matrix_market
from tests.test_reading import AS_SAVED, matlab_73, petsc, read, saved, zipped

A = np.array([[4.5, -1, 0], [-2, 1500.25, 0], [0, 0, 3]])
B = np.array([1500.5, -2, 0.25])
MATRIX = matrix_market(sp.csr_array(A))
TRIPLETS = "1 1 4.5\n1 2 -1\n2 1 -2\n2 2 1500.25\n3 3 3\n"
MATRICES = {
    "spconvert": TRIPLETS + "3 3 0\n",
    "from 0": "0 0 4.5\n0 1 -1\n1 0 -2\n1 1 1500.25\n2 2 3\n",
    "repeats": TRIPLETS.replace("3 3 3", "3 3 1\n3 3 2"),
    "commented": "# row col value\n" + TRIPLETS.replace("\n2 1 ", "\n# second row\n2 1 "),
    "sizes first": "3,3,5\n" + TRIPLETS.replace(" ", ","),
    "Fortran": TRIPLETS.replace("4.5", "0.45D+01"),
    "German": "Zeile;Spalte;Wert\n" + TRIPLETS.replace(" ", ";").replace(".", ","),
    "named in another order": "value,note,j,i\n4.5,a,1,1\n-1,,2,1\n-2,b c,1,2\n1500.25,,2,2\n3,d,3,3\n",
    "pandas": ",row,col,data\n0,0,0,4.5\n1,0,1,-1\n2,1,0,-2\n3,1,1,1500.25\n4,2,2,3\n",
    "dense": "4.5\t-1\t0\n-2\t1500.25\t0\n0\t0\t3\n",
    "dense from pandas": ",0,1,2\n0,4.5,-1,0\n1,-2,1500.25,0\n2,0,0,3\n",
    "dense from R": '"","V1","V2","V3"\n"1",4.5,-1,0\n"2",-2,1500.25,0\n"3",0,0,3\n',
    "dense with labels": ",u,v,w\nu,4.5,-1,0\nv,-2,1500.25,0\nw,0,0,3\n",
    "dense amid a sheet": "Stiffness,,,,\n,,,,\n,4.5,-1,0,\n,-2,1500.25,0,\n,0,0,3,\n,,,,\n",
}
SIDES = {
    "savetxt": saved(np.savetxt, B, header="load in kN").decode(),
    "one row": "1500.5, -2, 0.25\n",
    "length first": "3\n1500.5\n-2\n0.25\n",
    "heading": "load (kN)\n1500.5\n-2\n0.25\n",
    "decimal commas": "Last\n1500,5\n-2\n0,25\n",
    "quoted decimal commas": 'node,load\n1,"1500,5"\n2,-2\n3,"0,25"\n',
    "semicolons": "sep=;\nnode;load\n11;1500,5\n12;-2\n20;0,25\n",
    "thousands": 'node,load\n1,"1,500.5"\n2,-2\n3,0.25\n',
    "German thousands": "1.500,5\n-2\n0,25\n",
    "French thousands": "node;load\n1;1\xa0500,5\n2;-2\n3;0,25\n",
    "out of order": "load,node\n0.25,3\n1500.5,1\n-2,2\n",
    "units": "Case 1\n\nnode,load\n-,kN\n1,1500.5\n2,\N{MINUS SIGN}2\n3,0.25\n",
    "pandas": ",0\n0,1500.5\n1,-2\n2,0.25\n",
    "Abaqus": "** Assembled nodal loads\n*CLOAD, REAL\n1 1500.5\n3 0.25\n2 -2\n",
}


@pytest.mark.parametrize("change", AS_SAVED)
@pytest.mark.parametrize("name", MATRICES)
def test_a_matrix(name, change):
    assert np.array_equal(read(AS_SAVED[change](MATRICES[name].encode()))[0].toarray(), A)


@pytest.mark.parametrize("change", AS_SAVED)
@pytest.mark.parametrize("name", SIDES)
def test_a_right_hand_side(name, change):
    assert np.array_equal(read(MATRIX, AS_SAVED[change](SIDES[name].encode()))[1], B)


@pytest.mark.parametrize(
    "content",
    [
        saved(np.savez, b=B),
        saved(np.savez, B),
        saved(np.savez, A=A, f=B),
        saved(scipy.io.savemat, {"anything": B}),
        matlab_73({"K": A, "rhs": B}),
        petsc(sp.csr_array(A), B),
        zipped({"loads.csv": SIDES["heading"]}),
    ],
    ids=range(7),
)
def test_a_right_hand_side_in_a_binary_file(content):
    assert np.array_equal(read(MATRIX, content)[1], B)


@pytest.mark.parametrize("text", ["(1+2j)\n(3-1e-3j)\n(0+0j)\n", "1+2i\n3-1e-3i\n0\n", "re,im\n1,2\n3,-1e-3\n0,0\n"])
def test_a_complex_right_hand_side(text):
    assert read(MATRIX, text.encode())[1].tolist() == [1 + 2j, 3 - 1e-3j, 0]


def test_abaqus_exports_one_triangle_by_node():
    stiffness = b"-1,1, -1,1, 2.e+00\n7,2, -1,1, -1.\n7,2, 7,2, 3.\n7,6, 7,6, 1.e+36\n12,1, 7,2, 5.\n12,1, 12,1, 4.\n"
    matrix, b = read(stiffness, b"** Assembled nodal loads\n*CLOAD, REAL\n12,1, 5.4e+04\n7,2, 9.\n")
    assert matrix.toarray().tolist() == [[2, -1, 0, 0], [-1, 3, 0, 5], [0, 0, 1e36, 0], [0, 5, 0, 4]]
    assert b.tolist() == [0, 9, 0, 5.4e4]
    with pytest.raises(InputError, match=r"line 2.*no row for this load"):
        read(stiffness, b"*CLOAD, REAL\n12,2, 1.\n")


@pytest.mark.parametrize(
    ("text", "hint", "matrix"),
    [
        ("1 1 2\n2 1 -1\n2 2 2\n2 2 1\n", {"symmetry": "symmetric"}, [[2, -1], [-1, 3]]),
        ("1 1 2\n2 1 -1\n2 2 2\n2 2 1\n", {"symmetry": "general"}, [[2, 0], [-1, 3]]),
        ("1 1 2 0\n1 2 0 1\n2 2 2 0\n", {"symmetry": "hermitian"}, [[2, 1j], [-1j, 2]]),
        ("2 2 .5\n2 2 .5\n", {"index_base": 1}, [[0, 0], [0, 1]]),
        ("2 2 .5\n2 2 .5\n", {"index_base": 0}, [[0, 0, 0], [0, 0, 0], [0, 0, 1]]),
        ("1 1 4\n2 2 5\n3 3 6\n", {"layout": "dense"}, [[1, 1, 4], [2, 2, 5], [3, 3, 6]]),
        ("1 1 4\n2 2 5\n3 3 6\n", {"layout": "sparse"}, [[4, 0, 0], [0, 5, 0], [0, 0, 6]]),
        ("2 2 7\n1 1 5\n", {"layout": "sparse"}, [[5, 0], [0, 7]]),
        ("2,1\n1,3\n", {"decimal": "."}, [[2, 1], [1, 3]]),
        ("2,1\n1,3\n", {"decimal": ","}, [[2.1], [1.3]]),
        ("1,500;0\n0;2\n", {"decimal": "."}, [[1500, 0], [0, 2]]),
        ("1,500;0\n0;2\n", {"decimal": ","}, [[1.5, 0], [0, 2]]),
    ],
)
def test_an_ambiguous_matrix_is_refused_with_the_hint_that_settles_it(text, hint, matrix):
    with pytest.raises(InputError, match=f"option {next(iter(hint))}"):
        read(text.encode())
    assert read(text.encode(), **hint)[0].toarray().tolist() == matrix


def test_numbered_rows_without_a_heading():
    with pytest.raises(InputError, match="option layout"):
        read(MATRIX, b"1 .5\n2 .5\n3 .5\n")
    assert read(MATRIX, b"1 .5\n2 .5\n3 .5\n", layout="sparse")[1].tolist() == [0.5] * 3
    with pytest.raises(InputError, match="option layout"):
        read(MATRIX, b"1 .5\n3 .5\n")
    assert read(MATRIX, b"1 .5\n3 .5\n", layout="sparse")[1].tolist() == [0.5, 0, 0.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TRIPLETS.replace("4.5", "n/a"), "line 1: 'n/a' is not a number"),
        (TRIPLETS.replace("2 1 -2", "#REF! 1 -2"), "line 3: '#REF!' is not a number"),
        (TRIPLETS.replace("-2", "nan"), "line 3.*NaN"),
        (TRIPLETS.replace(" -2", ""), "line 3: expected 3"),
        (TRIPLETS.replace("1500.25", "15,00.25"), "line 4.*thousands"),
        (TRIPLETS.replace(" ", ",").replace("1500.25", "1,500.25"), "line 4: expected 3"),
        (TRIPLETS.replace(" ", ";").replace("4.5", "4,5").replace("1500.25", "1.500"), "line 4.*thousands"),
        ("1.5,,2\n,3,4\n", "line 2"),
        ("row,col,value\n1,1,2\n1.5,2,2\n", "line 3: 1.5 is not a row"),
        ("3 3 9\n" + TRIPLETS, "declare 9 entries, but 5.*cut off"),
        ("row,col,value\n", "no row of numbers"),
    ],
)
def test_damage_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text.encode())


def test_a_right_hand_side_of_the_wrong_length():
    with pytest.raises(InputError, match=r"2 x 1, but the matrix has 3 rows\. Line 1 was taken for a heading"):
        read(MATRIX, b"n/a\n2\n3\n")
    with pytest.raises(InputError, match="no column of values"):
        read(MATRIX, b"node,load\n1,\n2,\n3,\n")


def test_a_long_table_keeps_its_numbers_and_its_lines():
    b = np.random.default_rng(0).normal(size=60_000)
    matrix, text = matrix_market(sp.eye_array(len(b))), saved(np.savetxt, b)
    assert np.array_equal(read(matrix, text)[1], b)
    assert np.array_equal(read(matrix, text.replace(b"\n", b","))[1], b)
    with pytest.raises(InputError, match="line 60001: 'total'"):
        read(matrix, text + b"total\n")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("text", [*MATRICES.values(), *SIDES.values()], ids=[*MATRICES, *SIDES])
def test_a_mutated_table_is_read_or_refused(text, rounds=60):
    dice = random.Random(text)
    for _ in range(rounds):
        at = dice.randrange(len(text))
        content = (text[:at] + dice.choice([*',;."#-9j \t\n', ""]) + text[at + dice.choice((0, 1, 5, 999)) :]).encode()
        for files in ((content,), (MATRIX, content or b" ")):
            try:
                matrix, b = read(*files)
            except InputError as error:
                assert str(error)
            else:
                assert np.isfinite(matrix.data).all() and (b is None or len(b) == 3)
