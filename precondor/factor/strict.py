"""Supernodal factors of the whole matrix, with strict pivoting: for results that cannot be refined afterwards."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.cost.budget import Budget
from precondor.errors import Halt
from precondor.factor import static
from precondor.factor.analysis import Analysis
from precondor.factor.pairing import scaled_symmetrically
from precondor.factor.supernodal.factor import Form
from precondor.factor.supernodal.factorisation import STRICT
from precondor.factor.supernodal.ldu import LDU
from precondor.matrix.canonical import Matrix, as_matrix


def form_of(matrix: Matrix) -> Form:
    traits = matrix.traits
    return Form.HERMITIAN if traits.hermitian else Form.SYMMETRIC if traits.complex_symmetric else Form.GENERAL


def analyse(matrix: Matrix, form: Form, analysis: Analysis, threads: int) -> static.Plan:
    """Its layout allows for every stored entry."""
    budget, is_general = Budget(), form is Form.GENERAL
    arrangement = analysis.lasting_diagonal(matrix, budget) if is_general else scaled_symmetrically(matrix)
    request = static.Request(arrangement, form, not is_general, threads, math.inf, STRICT, by_panels=True, zeros=True)
    return static.analyse(matrix, request, analysis, budget)


def factorise(matrix: Matrix, analysis: Analysis, threads: int) -> LDU:
    try:
        return static.factorise(matrix, analyse(matrix, form_of(matrix), analysis, threads), Budget())
    except Halt as halt:
        raise np.linalg.LinAlgError(f"A is too nearly singular for this: {halt.detail}.") from None


def with_diagonal(matrix: Matrix) -> Any:
    """The pattern of A + I, in CSR."""
    stored = sp.csr_array((np.ones(matrix.nnz, np.int8), matrix.csr.indices, matrix.csr.indptr), matrix.csr.shape)
    return stored + sp.eye_array(matrix.n, dtype=np.int8, format="csr")


def padded(matrix: Matrix, pattern: Any) -> Matrix:
    """With stored zeros on the rest of the pattern."""
    own, more = matrix.csr.tocoo(), pattern.tocoo()
    values, places = np.concatenate((own.data, np.zeros(more.nnz))), np.hstack((own.coords, more.coords))
    return as_matrix(sp.coo_array((values, tuple(places)), own.shape).tocsr())
