"""What PETSc's solvers cost, in work on the two ranks that the bundled labels were timed on.

The scheduler only compares costs, so another number of ranks changes them all alike. The rates of a
step follow the medians of those labels.
"""

import math

from precondor.backends.petsc.plans import Plan
from precondor.matrix.traits import Traits

LABELLED_RANKS = 2
_ENTRY, _ROW, _STEP = 0.7, 2.0, 3e4
_VECTOR_PASSES = {"gmres": 9.0, "cg": 3.0, "bicgstab": 7.0}
_FLOP, _FACTOR_ENTRY, _ANALYSIS_ENTRY, _DISSECTION_ENTRY = 0.04, 12.0, 250.0, 900.0
_FILL_UPDATE, _HUB_IN_ILU, _HUB_IN_GAMG = 2.0, 2.0, 30.0
_FLOPS_A_FACTOR = 0.15  # times its entries to the power 1.5; between two dimensions' and three's
_BYTES_A_FACTOR_ENTRY, _LEAST_MEBIBYTES = 11, 60


def step_work(plan: Plan, traits: Traits) -> float:
    products = (1 + plan.step) * (2 if plan.candidate.method_name == "bicgstab" else 1)
    vectors = _VECTOR_PASSES.get(plan.candidate.method_name, _VECTOR_PASSES["gmres"])
    return products * _ENTRY * (traits.nnz + _ROW * traits.n) + vectors * traits.n + _STEP


def fill_work(plan: Plan, traits: Traits, hub_cubes: float) -> float:
    """Of the set-ups whose fill has no bound. In ILU(k), a row fills as a neighbourhood grows in three dimensions."""
    if plan.flags.get("pc_type") == "gamg":
        return _HUB_IN_GAMG * hub_cubes
    if not ((given := str(plan.flags.get("sub_pc_factor_levels"))).isdigit() and (levels := int(given))):
        return 0.0
    row = traits.nnz / traits.n * (1 + levels) ** 1.5
    return float(_FILL_UPDATE * traits.n * row**2 + _HUB_IN_ILU * levels * hub_cubes)


def analysis_work(traits: Traits) -> float:
    return _ANALYSIS_ENTRY * traits.nnz


def dissection_work(traits: Traits) -> float:
    return _DISSECTION_ENTRY * traits.nnz


def factor_work(flops: float, entries: float) -> float:
    return _FLOP * flops + _FACTOR_ENTRY * entries


def mebibytes_for(work: float, ranks: int) -> float:
    """On each rank: about what a factorisation of this much work takes. Too little only costs a second analysis."""
    work = max(work, 1.0)
    entries = 1 / (_FACTOR_ENTRY / work + (_FLOP * _FLOPS_A_FACTOR / work) ** (2 / 3))
    return float(_LEAST_MEBIBYTES + entries * _BYTES_A_FACTOR_ENTRY / 2**20 / math.sqrt(ranks))
