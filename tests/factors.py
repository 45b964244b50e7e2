"""Watches set-ups, and stands in for factorisations that are approximate or take blocks."""

import dataclasses

import numpy as np

from precondor.compiled.callback import python_operator
from precondor.compiled.operator import chain
from precondor.preconditioners.candidates import Candidate


def alter_set_ups(monkeypatch, alter=lambda chosen, setup, system: system):
    """Returns a list that gets the name of each candidate that is set up."""
    built, build = [], Candidate.build

    def watched(chosen, setup):
        system = alter(chosen, setup, build(chosen, setup))
        built.append(chosen.name)
        return system

    monkeypatch.setattr(Candidate, "build", watched)
    return built


def with_inverse(system, dense, widths=None):
    """`system` with this dense matrix for M⁻¹. It takes blocks if there is a list to get their widths."""

    def operator(matrix):
        return python_operator(lambda x: matrix @ x, system.n, system.matrix.dtype, system.inverse.work)

    def solve_block(B, adjoint):
        widths.append(B.shape[1])
        with np.errstate(all="ignore"):
            return np.asfortranarray((dense.conj().T if adjoint else dense) @ B)

    inverse = operator(dense)
    return dataclasses.replace(
        system,
        inverse=inverse,
        product=chain(system.matrix, inverse, system.n),
        adjoint=lambda: operator(dense.conj().T),
        solve_block=None if widths is None else solve_block,
    )


def perturbed_inverse(setup, size):
    """Of A with every seventh diagonal entry changed by this share of its row."""
    change = size * setup.matrix.row_max * (np.arange(setup.matrix.n) % 7 == 0)
    return np.linalg.inv(setup.matrix.csr.toarray() + np.diag(change))


def with_blocks(system, widths):
    """Notes the width of each block. A factorisation that takes none gets a loop over the columns."""

    def by_columns(B, adjoint):
        return np.column_stack(list(map(system.adjoint() if adjoint else system.inverse, B.T)))

    def solve_block(B, adjoint):
        widths.append(B.shape[1])
        return (system.solve_block or by_columns)(B, adjoint)

    return dataclasses.replace(system, solve_block=solve_block) if system.exact else system


def random_block(n, k, dtype=float, seed=1):
    draws = np.random.default_rng(seed).standard_normal((2, n, k))
    return draws[0] + 1j * draws[1] if np.dtype(dtype).kind == "c" else draws[0]


def relative_error(x, reference):
    return (np.abs(x - reference).max(axis=0) / np.abs(reference).max(axis=0)).max()
