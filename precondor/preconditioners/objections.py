"""Why a preconditioner or method cannot apply to a matrix, in a user's words; empty where it can."""

from precondor.matrix.traits import Traits


def no_objection(traits: Traits) -> str:
    return ""


def needs_pivots(traits: Traits) -> str:
    """Elimination without fill gives a saddle point's constraints their pivots, but seldom any other row."""
    return "" if traits.saddle else _needs_stored_diagonal(traits)


def _needs_stored_diagonal(traits: Traits) -> str:
    return f"{_rows_have(traits.missing_diagonals)} no diagonal entry" if traits.missing_diagonals else ""


def needs_nonzero_diagonal(traits: Traits) -> str:
    if traits.zero_diagonals > traits.missing_diagonals:
        return f"{_rows_have(traits.zero_diagonals)} a zero or negligible diagonal"
    return _needs_stored_diagonal(traits)


def needs_real_nonzero_diagonal(traits: Traits) -> str:
    return needs_nonzero_diagonal(traits) or ("the matrix is complex" if traits.is_complex else "")


def needs_blocks(traits: Traits) -> str:
    return "" if traits.block_size > 1 else "the unknowns do not come in small dense blocks"


def needs_zero_block(traits: Traits) -> str:
    return "" if traits.saddle else "there is no zero block on the diagonal"


def needs_hermitian(traits: Traits) -> str:
    return "" if traits.hermitian else f"the matrix is not {'Hermitian' if traits.is_complex else 'symmetric'}"


def needs_symmetry(traits: Traits) -> str:
    if traits.hermitian or traits.complex_symmetric:
        return ""
    return "the matrix is neither Hermitian nor symmetric" if traits.is_complex else needs_hermitian(traits)


def needs_symmetry_and_diagonal(traits: Traits) -> str:
    if traits.is_complex and not traits.complex_symmetric:
        return "the matrix is not symmetric"
    return needs_symmetry(traits) or needs_nonzero_diagonal(traits)


def needs_filled_rows(traits: Traits) -> str:
    return f"{_rows_have(traits.empty_rows)} no nonzero entry" if traits.empty_rows else ""


def _rows_have(count: int) -> str:
    return "1 row has" if count == 1 else f"{count:,} rows have"
