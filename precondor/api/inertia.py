"""The inertia of a Hermitian matrix whose own factors cannot show it, since it is singular or nearly so."""

import numpy as np
import scipy.sparse as sp

from precondor.api.recovery import recovers
from precondor.core.condition import draws
from precondor.core.thresholds import INERTIA_SHIFTS, MOST_REFINEMENTS, STABLE
from precondor.cost.budget import Budget
from precondor.factor import strict
from precondor.factor.analysis import Analysis
from precondor.factor.factors import Inertia, signs_of
from precondor.factor.pairing import scaled_by_matching
from precondor.factor.supernodal.ldu import LDU
from precondor.matrix.canonical import Matrix, as_matrix


def by_shifts(matrix: Matrix, threads: int) -> Inertia:
    """The factors of B - δI and of B + δI count the eigenvalues beyond ±δ, for the scaled matrix B.

    Those between count as zero only if they prove to be at rounding level.
    """
    scaling, analysis = sp.diags_array(scaled_by_matching(matrix, Budget()).row_scale), Analysis()
    B = sp.csr_array(scaling @ matrix.csr @ scaling)
    for shift in INERTIA_SHIFTS:
        shifted = [as_matrix(B + sign * shift * sp.eye_array(matrix.n)) for sign in (-1, 1)]
        lowered, raised = both = [strict.factorise(each, analysis, threads) for each in shifted]
        if all(map(recovers, shifted, both)):
            positive, negative = signs_of(lowered.diagonal()).positive, signs_of(raised.diagonal()).negative
            zero = matrix.n - positive - negative
            if not zero or _are_null(B, both):
                return Inertia(positive, negative, zero)
    raise np.linalg.LinAlgError(
        "The inertia of A cannot be established: some eigenvalues are too small to show their sign, yet too large to "
        "be rounding errors of zero. Add a small multiple of the identity."
    )


def _are_null(B: sp.csr_array, both: list[LDU]) -> bool:
    """A step with each shift multiplies a mode by δ² / (δ² - λ²). So those within ±δ stay, and the others fade."""
    solves, v = [factors.inverse().forward for factors in both], draws(0, B.shape[0], B.dtype)
    for _ in range(MOST_REFINEMENTS):
        for solve in solves:
            v -= solve(B @ v)
        v /= np.abs(v).max()
        if np.abs(B @ v).max() <= STABLE:
            return True
    return False
