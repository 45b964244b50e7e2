"""How much error a residual can hide: by a proof where there is one, and otherwise by a probe.

A probe solves A·y = s, for a fixed s with entries near ±1 in each row's units. Every mode has about unit weight in s,
so none is out of reach if the residual's entries all become tiny, and y shows the amplification
(Kenney and Laub, 1994).
"""

import math
from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.core.backend import Amplification, Backend
from precondor.core.blocks import quotients
from precondor.core.refinement import Refinement
from precondor.core.requests import Krylov, Requests, correction_by
from precondor.core.thresholds import (
    CHEAP_PROBE_DEPTH,
    CHEAP_SUBSTITUTION,
    CHEAP_WORK,
    CONTRACTION,
    DEEPEST_GAIN,
    MOST_REFINEMENTS,
    PEAK_OVER_MEAN,
    PROBE_DEPTH,
    PROOF_DEPTH,
    ROW_SAFETY,
    SAMPLE_SAFETY,
    SHARPEN_FROM,
)
from precondor.errors import Halt, Status
from precondor.krylov.equations import Iterate

_LEAST_CONSTANT_PART = 0.5  # of s, along a unit vector
_MIXERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # of SplitMix64
FAILURES = (Status.STAGNATION, Status.BREAKDOWN)  # of the method, where any other halt is a limit's


def draws(first: int, count: int, dtype: Any) -> Array:
    """Between 0.5 and 1.5 in size, of either sign, and a function of the row's number alone."""
    own = _FIRST_DRAWS[first : first + count] if first + count <= len(_FIRST_DRAWS) else _hashed(first, count)
    return own.astype(dtype)


def _hashed(first: int, count: int) -> Array:
    mixed = np.arange(first + 1, first + count + 1, dtype=np.uint64)
    for mixer in _MIXERS:
        mixed *= np.uint64(mixer)
        mixed ^= mixed >> np.uint64(30)
    uniform = mixed.view(np.int64) * 2.0**-63
    shifted: Array = uniform + np.copysign(0.5, uniform)
    return shifted


_FIRST_DRAWS = _hashed(0, 4096)


def draws_for(backend: Backend, turn: int = 0) -> Array:
    """Each turn gives other ones."""
    return draws(backend.first + turn * backend.n, backend.matrix.n, backend.matrix.dtype)


def by_dominance(backend: Backend) -> Amplification | None:
    """‖A⁻¹‖ is at most 1 over the least margin (Varah, 1975)."""
    margin = backend.structure.margin - EPSILON * backend.structure.widest**2
    return Amplification(1 / margin, 1 / margin) if margin > 0 else None


def by_positive_vector(backend: Backend, v: Array, image: Array, miss: float) -> Amplification | None:
    """If v and A·v are positive, a matrix with an M-matrix's signs is one, and A⁻¹ is at most v over A·v.

    The scaled A·v is within `miss` of `image`. Negative ones serve as well.
    """
    scaled = np.copysign(backend.matrix.row_scale, backend.matrix.diagonal) * image
    ends = (each.max(initial=-math.inf) for each in (v, -v, scaled, -scaled))
    highest, lowest, image_highest, image_lowest = backend.ranks.max(list(ends))
    if highest < 0:
        highest, lowest, image_lowest = lowest, highest, image_highest
    if not (lowest < 0 and -image_lowest > miss):
        return None
    return Amplification(*[float(highest / (-image_lowest - miss))] * 2)


def peak_of(found: Iterate) -> float:
    """As large as the residual may truly be."""
    return found.peak + EPSILON * found.peak_terms


def first_probe(backend: Backend) -> Array:
    if _seeks_proof(backend):
        signed: Array = np.copysign(1 / backend.matrix.row_scale, backend.matrix.diagonal)
        return signed
    return _random_probe(backend)


def _seeks_proof(backend: Backend) -> bool:
    return backend.structure.may_be_m_matrix and not any(backend.null_spaces[:2])


def by_probe(refinement: Refinement, by_krylov: bool, may_stall: bool) -> Requests[Amplification | None]:
    """None if the probe cannot be solved, as for a singular A."""
    backend, prepared = refinement.backend, refinement.prepared
    right, structure, scale = backend.null_spaces.right, backend.structure, backend.matrix.row_scale
    s = first_probe(backend)
    if _seeks_proof(backend):
        if (miss := (yield from _solve(refinement, s, PROOF_DEPTH, by_krylov, may_stall))) is None:
            return None
        assert backend.probe_solution is not None
        if proof := by_positive_vector(backend, backend.probe_solution, s, miss):
            return proof
        s = _random_probe(backend)
    is_cheap = by_krylov and (refinement.steps or math.inf) * prepared.step_work < CHEAP_WORK
    if (yield from _solve(refinement, s, CHEAP_PROBE_DEPTH if is_cheap else PROBE_DEPTH, by_krylov, may_stall)) is None:
        return None
    assert backend.probe_solution is not None
    y, blocks = right.without(first := backend.probe_solution), structure.blocks
    peak = blocks.worst(blocks.maxima(np.abs(y)))
    is_near_singular = peak > SHARPEN_FROM
    is_dear = prepared.step_work > CHEAP_SUBSTITUTION and peak * math.sqrt(backend.n) * structure.widest < SHARPEN_FROM
    if not (by_krylov or right or is_dear or (prepared.is_frugal and not is_near_singular)):
        rows = worst_rows(refinement, y) / scale
        return Amplification(math.sqrt(blocks.worst(blocks.sums(rows**2))), blocks.worst(blocks.sums(rows)), ROW_SAFETY)
    if is_near_singular:
        # One sample is k times too small once in k times, which here could pass an x that the data do not determine.
        if (yield from _solve(refinement, _random_probe(backend, turn=1), PROBE_DEPTH, by_krylov, may_stall)) is None:
            return None
        y, backend.probe_solution = np.maximum(np.abs(y), np.abs(right.without(backend.probe_solution))), first
        peak = blocks.worst(blocks.maxima(y))
    sample = max(peak, 1.0)
    # A row's 1-norm is about ‖y‖₂ where a few smooth modes make up y, and far less where y is rough and small.
    return Amplification(sample, max(min(blocks.worst(blocks.norms(y)), sample * sample), sample), SAMPLE_SAFETY)


def worst_rows(refinement: Refinement, y: Array) -> Array:
    """For each block, the magnitudes in that row of A⁻¹ where y is largest: one step of Hager's method (1984)."""
    blocks, sizes = refinement.backend.structure.blocks, np.abs(y)
    peaks = (sizes == blocks.spread(blocks.maxima(sizes))) & (sizes > 0)
    picked = np.divide(y, sizes * blocks.spread(blocks.sums(peaks * 1.0)), out=np.zeros_like(y), where=peaks)
    rows: Array = np.abs(refinement.prepared.substitute(picked, refinement.rules.budget, adjoint=True))
    return rows


def componentwise_condition(refinement: Refinement, sizes: Array) -> float:
    """‖|A⁻¹||A||x|‖ / ‖x‖ in the worst block, by a factorisation. `sizes` has max|x| of each."""
    backend, x = refinement.backend, refinement.answer.found.x
    blocks = backend.structure.blocks
    terms = quotients(refinement.equations.terms(x), blocks.spread(sizes))
    y = refinement.prepared.substitute(terms * draws_for(backend), refinement.rules.budget)
    with np.errstate(all="ignore"):
        return max(blocks.worst(blocks.sums(worst_rows(refinement, y) * terms)), blocks.worst(np.abs(y)))


def with_constant_part(s: Array, mean: float, n: int) -> Array:
    """The commonest slow mode is nearly constant, so it is not left to chance that a probe has a part in it."""
    least = _LEAST_CONSTANT_PART / math.sqrt(n)
    return s + (math.copysign(least, mean) - mean) if abs(mean) < least else s


def _random_probe(backend: Backend, turn: int = 0) -> Array:
    s = draws_for(backend, turn)
    s = with_constant_part(s, float(backend.ranks.sum(s.real.sum())) / backend.n, backend.n)
    return backend.null_spaces.left.without(s / backend.matrix.row_scale)


def _solve(refinement: Refinement, s: Array, depth: float, by_krylov: bool, may_stall: bool) -> Requests[float | None]:
    """Leaves y in `probe_solution`, and returns the largest scaled entry of s - A·y if that is at most `depth`.

    Each step solves for what the last one left, so the rounding of their sum sets no floor.
    """
    backend, prepared = refinement.backend, refinement.prepared
    equations, y, peak = backend.equations(s), None, 1.0
    if by_krylov and (guess := backend.probe_solution) is not None and guess.dtype == s.dtype:
        found = equations.measure(guess)
        if (miss := peak_of(found)) <= depth:
            return miss
        if found.norms.scaled < equations.size.scaled:
            equations, y, peak = backend.equations(equations.exact_residual(guess)), guess, miss
    for _ in range(MOST_REFINEMENTS):
        if by_krylov:
            typical = min(peak, equations.size.scaled / math.sqrt(backend.n)) * PEAK_OVER_MEAN
            gain = max(depth / max(typical, peak / CONTRACTION**2), DEEPEST_GAIN)
            iteration = correction_by(backend, prepared, equations.b, gain)
            run = yield Krylov(iteration, expected=refinement.steps, may_stall=may_stall)
            if not (run.arrived or run.status in FAILURES):
                raise Halt(run.status, f"it could not resolve the slowest modes of a test system: {run.detail}")
            found, gains = run.best, run.arrived
        else:
            found, gains = equations.measure(prepared.substitute(equations.b, refinement.rules.budget)), True
        if found.norms.plain == math.inf:
            return None
        y = backend.probe_solution = found.x if y is None else y + found.x
        if (peak := peak_of(found)) <= depth:
            return peak
        if not (gains and found.norms.scaled < CONTRACTION * equations.size.scaled):
            return None
        equations = backend.equations(backend.null_spaces.left.without(equations.exact_residual(found.x)))
    return None
