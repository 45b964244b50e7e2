"""Small solves that between them call every kernel, with every type that it can be given."""

import contextlib
import functools
import io
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.advisor.descriptor import describe
from precondor.api.batch import solve_batch
from precondor.api.factorization import Factorization
from precondor.api.lstsq import lstsq
from precondor.api.schur import schur_complement
from precondor.api.scipy_direct import splu
from precondor.api.scipy_interface import gmres
from precondor.api.solve import solve
from precondor.api.solver import Solver
from precondor.compiled.pipeline import Kernel
from precondor.compiled.team import Team
from precondor.compiled.vectors import diagonal_operator
from precondor.core.guess import Guesser
from precondor.cost.budget import Budget
from precondor.errors import Halt
from precondor.factor.arrangement import still_strong, with_strong_diagonal
from precondor.files.read import read_matrix
from precondor.krylov.table import METHODS
from precondor.matrix.canonical import as_matrix
from precondor.multigrid.blocks import UNROLLED
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate
from precondor.preconditioners.table import PRECONDITIONERS

_RARE_NODE = 7  # a size that is not unrolled
_STEPS = 70  # after a cycle of these, GMRES turns to single precision


def run(name: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        EXERCISES[name]()
    for kernel in list(Kernel.every):
        kernel.store_portable()


def grid(dtype: Any, *sides: int, drift: float = 0.0) -> Any:
    lines = (sp.diags_array([-1 - drift, 2.0, drift - 1], offsets=[-1, 0, 1], shape=(m, m)) for m in sides)
    return sp.csr_array(functools.reduce(sp.kronsum, lines), dtype=dtype)


def _quadratic(dtype: Any, cells: int) -> Any:
    """Diffusion on biquadratic elements, held at the edges."""
    spread = sp.csr_array(
        (np.ones(3 * cells), (np.arange(3 * cells), (2 * np.arange(cells)[:, None] + range(3)).ravel()))
    )
    elements = [[7, -8, 1], [-8, 16, -8], [1, -8, 7]], [[4, 2, -1], [2, 16, 2], [-1, 2, 4]]
    K, M = (sp.csr_array(spread.T @ sp.block_diag([np.array(each)] * cells) @ spread)[1:-1, 1:-1] for each in elements)
    return sp.csr_array(sp.kron(K, M, "csr") + sp.kron(M, K, "csr"), dtype=dtype)


def _in_blocks(A: Any, size: int) -> Any:
    return sp.kron(A, np.eye(size) + 0.1, "csr")


def _shuffled(A: Any, size: int = 1) -> Any:
    """Node by node, as from a mesh generator."""
    order = (size * np.random.default_rng(0).permutation(A.shape[0] // size)[:, None] + range(size)).ravel()
    return A[order][:, order]


def _saddle(A: Any, sign: float) -> Any:
    pins = sp.eye_array(A.shape[0] // 8, A.shape[0], k=1) - sp.eye_array(A.shape[0] // 8, A.shape[0], k=2)
    return sp.block_array([[A, pins.T], [sign * pins, None]], format="csr")


def _apply(name: str, A: Any, **setup: Any) -> None:
    """Every way, and on a team, however few cores there are now."""
    matrix = as_matrix(A)
    b = np.ones((matrix.n, 5), matrix.dtype)
    with contextlib.suppress(Halt):
        system = candidate(name).build(Setup(matrix, Budget(), Team(2), threads=2, **setup))
        with system.team.at_work():
            for operator in (system.inverse, system.product, system.adjoint and system.adjoint()):
                assert operator
                operator(b[:, 0])
        for adjoint in (False, True) if system.solve_block else ():
            assert system.solve_block
            system.solve_block(b, adjoint)


def _solve(A: Any, columns: int = 1, **options: Any) -> None:
    b = np.cos(np.arange(A.shape[0] * columns)).reshape(-1, columns)
    solve(A, b, raise_on_failure=False, service="", **options)


def _advice(dtype: Any) -> None:
    for A in (grid(dtype, 40, 40, drift=0.2), _saddle(_in_blocks(grid(dtype, 60, 60), 5), 1)):
        describe(as_matrix(A))
    read_matrix(io.BytesIO(b"%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 1\n"))


def _methods(dtype: Any) -> None:
    A = grid(dtype, 5000)
    for method in METHODS:
        _solve(A, 2, preconditioner="jacobi", method=method, max_iterations=_STEPS)
    guesser = Guesser()
    guesser.remember(ones := np.ones(5000, dtype))
    guesser.guess(diagonal_operator(ones, dtype), 0, ones)
    diagonal_operator(np.ones(1), dtype)  # which weighs rows
    gmres(A, np.ones(5000), M=A, maxiter=1)
    for name in ("auto", "jacobi"):
        lstsq(A[:40, :30], np.ones(40), preconditioner=name)


def _incomplete(dtype: Any) -> None:
    for name, row in PRECONDITIONERS.items():
        if not (row.exact or row.compiles_by_matrix):
            _apply(name, grid(dtype, 24, 24, 24))
    for size in range(1, _RARE_NODE + 1):
        _apply("block_ilu0", _in_blocks(grid(dtype, 9), size), block_size=size)


def _row_wise(dtype: Any) -> None:
    plane = grid(dtype, 12, 12, drift=0.2)
    chained = sp.block_array([[grid(dtype, 50, 50, drift=0.2), None], [sp.eye_array(3000, 2500), sp.eye_array(3000)]])
    singular = sp.block_diag([plane, np.ones((2, 2)), sp.csr_array((1, 1))])
    for A in (grid(dtype, 300), plane[::-1], _saddle(plane, 1), _saddle(grid(dtype, 12, 12), 1), chained, singular):
        for name in ("lu_symmetric", "lu", "cholesky"):
            _apply(name, A)
        _solve(sp.csc_array(A))
    solver = Solver(plane, service="")
    for b in (*np.eye(5, 144, dtype=dtype), np.eye(144, 9)):
        solver.solve(b)
    splu(plane)
    solve_batch(plane, [plane.data], np.ones(144))
    solve(plane + 99 * sp.eye_array(144), np.eye(144)[0], candidates=["jacobi"])  # whose far rows are not reached
    reversed_rows = as_matrix(plane[::-1])
    still_strong(with_strong_diagonal(reversed_rows, Budget()), reversed_rows, Budget())  # as after `Solver.update`
    _solve(plane, candidates=["ilu0"], policy="accuracy")
    _solve(plane - sp.diags_array(plane @ np.ones(144)), candidates=["ilu0", "lu"])


def _supernodal(dtype: Any) -> None:
    solid = grid(dtype, 34, 34, 34)
    _apply("cholesky", solid, rounded_for=0)
    _apply("lu_symmetric", _saddle(grid(dtype, 14, 14, 14, drift=0.2), 2))
    _apply("lu", grid(dtype, 14, 14, 14))
    _apply("cholesky", _in_blocks(grid(dtype, 30, 30), 3))
    links = sp.coo_array((np.ones(30_000), np.random.default_rng(0).integers(0, 3000, (2, 30_000))))
    _apply("cholesky", (links + links.T + 100 * sp.eye_array(3000)).astype(dtype))
    _beyond_solving(dtype)


def _beyond_solving(dtype: Any) -> None:
    definite = Factorization(grid(dtype, 12, 12))
    definite.selected_inverse()
    definite.sample(np.ones(144))
    Factorization(grid(dtype, 12, 12)[np.roll(range(144), 30)]).slogdet()
    schur_complement(grid(dtype, 12, 12), range(12))


def _scalar_multigrid(dtype: Any) -> None:
    for A in (grid(dtype, 40, 40, 40), grid(dtype, 60, 60, drift=0.9), _shuffled(_quadratic(dtype, 30))):
        for name in ("amg_sa", "amg_rs"):
            _apply(name, A)
    _apply("amg_sa", A, near_null=np.ones((A.shape[0], 1)))
    _apply("schur", _saddle(grid(dtype, 40, 40), 1))
    _apply("two_level", A)


def _edge_elements(dtype: Any) -> None:
    """On the complete graph of nine vertices, whose triangles all count as faces."""
    edges, faces = (list(itertools.combinations(range(9), size)) for size in (2, 3))
    curl = np.zeros((len(faces), len(edges)))
    for row, (i, j, k) in zip(curl, faces, strict=True):
        row[[edges.index(pair) for pair in ((i, j), (j, k), (i, k))]] = 1, 1, -1
    mass = 1e-3 * (1 + 1j if dtype is complex else 1) * np.eye(len(edges))
    _apply("ams", sp.kron(sp.eye_array(1000), sp.csr_array(curl.T @ curl + mass), "csr"))


def _block_multigrid(dtype: Any, *sizes_and_modes: tuple[int, int]) -> None:
    for size, modes in sizes_and_modes:
        for scalar in (_quadratic(dtype, 30), grid(dtype, 90, 90)):
            A = _shuffled(_in_blocks(scalar, size), size)
            near_null = np.cos(np.outer(np.linspace(0, 1, A.shape[0]), range(modes)))
            _apply("amg_sa", A, block_size=size, near_null=near_null)
            _apply("amg_sa", A, block_size=size)


def _listed() -> dict[str, Callable[[], None]]:
    """Neighbours share few kernels, since they run side by side. The longest come first."""
    topics = _supernodal, _scalar_multigrid, _methods, _advice, _row_wise, _incomplete, _edge_elements
    listed: dict[str, Callable[[], None]] = {
        f"{topic.__name__[1:]}, {dtype.__name__}": functools.partial(topic, dtype)
        for dtype in (float, complex)
        for topic in topics
    }
    for size in range(2, _RARE_NODE):
        nodes = sorted(pair for pair in UNROLLED if pair[0] == size)
        listed[f"nodes of {size}"] = functools.partial(_block_multigrid, float, *nodes)
    for dtype in (float, complex):
        listed[f"other nodes, {dtype.__name__}"] = functools.partial(_block_multigrid, dtype, (2, 4))
    return listed


EXERCISES = _listed()
