"""Checks of the PETSc engine. `test_petsc_ranks.py` starts this under mpiexec, and every rank runs every check.

On four ranks the second owns no rows. Each check's outcome goes to a file, so a failure on one rank cannot hide.
"""

import contextlib
import gc
import json
import sys
import traceback
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from mpi4py import MPI
from petsc4py import PETSc
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

import precondor
from precondor.advisor.descriptor import STATISTICS, describe
from precondor.advisor.statistics import ROW_STATISTICS
from precondor.backends.petsc import plans
from precondor.backends.petsc.operand import Operand
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import CANDIDATES
from precondor.preconditioners.petsc_options import petsc_options
from tests import hard, systems

WORLD = MPI.COMM_WORLD
AUTO = "-ksp_type python -ksp_python_type precondor.petsc.Auto"


def own_rows(n, block=1):
    shares = np.array([1, 0, 1, 1] if WORLD.size == 4 else [1] * WORLD.size)
    cuts = np.r_[0, shares.cumsum()] * (n // block) // shares.sum() * block
    return slice(cuts[WORLD.rank], cuts[WORLD.rank + 1])


def shared(A, b=None, block=1):
    rows = sp.csr_array(A)[own := own_rows(A.shape[0], block)].sorted_indices()
    parts = rows.indptr.astype(PETSc.IntType), rows.indices.astype(PETSc.IntType), rows.data
    matrix = PETSc.Mat().createAIJ((rows.shape,) * 2, block, csr=parts)
    x, vector = matrix.createVecs()
    vector.array[:] = (load(A) if b is None else b)[own]
    return matrix, vector, x


def load(A):
    return 1 + np.sin(np.arange(A.shape[0]))


def whole(x):
    return np.concatenate(WORLD.allgather(x.array_r))


def assert_right(A, x, b=None, error=1e-4):
    b = load(A) if b is None else b
    exact = spsolve(sp.csc_array(A), b)
    assert systems.residual(A, whole(x), b) <= 1.001e-8
    assert np.abs(whole(x) - exact).max() <= error * np.abs(exact).max()


@contextlib.contextmanager
def given(options):
    PETSc.Options().insertString(options)
    try:
        yield
    finally:
        for name in plans.flags_in(options):
            PETSc.Options().delValue(name)


def ksp_for(matrix, prefix=None):
    ksp = PETSc.KSP().create()
    ksp.setOptionsPrefix(prefix)
    ksp.setOperators(matrix)
    ksp.setTolerances(rtol=1e-8)
    return ksp


def example_for(name):
    return systems.saddle(10) if name == "schur" else systems.poisson(20)


def check_every_translation_runs_as_printed_and_in_the_engine():
    for name in (*CANDIDATES, "chebyshev+cg"):
        matrix, b, x = shared(A := example_for(name))
        with given(petsc_options(name).partition("#")[0]):
            ksp = PETSc.KSP().create()
            ksp.setOperators(Operand(matrix).with_diagonal)
            ksp.setFromOptions()
            ksp.solve(b, x)
        assert systems.residual(A, whole(x), load(A)) < 2e-8, name
        for pipelined in (0, 1):
            settings = precondor.Settings(name, {"pipelined": pipelined}, engine="petsc")
            solution = precondor.petsc.solve(matrix, b, x, settings=settings)
            assert [each.candidate for each in solution.attempts] == [name]
            assert_right(A, x)


def check_a_petsc_without_packages_still_solves():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plans, "packages", tuple)
        for name in ("amg_rs", "lu", "cholesky"):
            assert not {"hypre", "mumps", "superlu_dist"} & set(plans.plan_for(name, plans.Wishes(), {}).flags.values())
            matrix, b, x = shared(A := systems.poisson(15))
            precondor.petsc.solve(matrix, b, x, preconditioner=name)
            assert_right(A, x)


def check_the_solution_is_true_and_the_same_on_all_ranks():
    for A in (systems.poisson3d(14), systems.convection(40), systems.saddle(14), systems.blocks(12), sp.eye_array(3)):
        matrix, b, x = shared(A)
        solution = precondor.petsc.solve(matrix, b, x)
        assert_right(A, x)
        r, scale = load(A) - A @ whole(x), 1 / abs(sp.csr_array(A)).max(axis=1).toarray().ravel()
        assert solution.status == "converged" and np.array_equal(solution.x, x.array)
        assert solution.residual == pytest.approx(np.linalg.norm(r) / np.linalg.norm(load(A)), rel=1e-3, abs=1e-13)
        scaled = np.linalg.norm(scale * r) / np.linalg.norm(scale * load(A))
        assert solution.scaled_residual == pytest.approx(scaled, rel=1e-3, abs=1e-13)
        assert len({(each.message, *each.attempts) for each in WORLD.allgather(solution)}) == 1
        assert solution.recommendation.model == "petsc"


def check_the_descriptor_adds_up_and_has_a_fixed_size():
    exact = [k for k, name in enumerate(ROW_STATISTICS) if name.startswith(("dominan", "row ", "bandwidth", "rows "))]
    for A in (
        systems.convection(30),
        systems.saddle(12),
        systems.blocks(9, [[3, 1], [1, 2]]),
        systems.scattered(50, 1),
    ):
        found, serial = Operand(shared(A)[0]).described(), describe(as_matrix(A))
        assert found.traits == serial.traits
        assert np.abs(found.image.astype(int) - serial.image).max() <= 1
        wanted = exact if WORLD.size > 1 else list(range(len(STATISTICS)))
        np.testing.assert_allclose(found.statistics[wanted], serial.statistics[wanted], atol=1e-6)
    sent = []
    for side in (40, 160):
        operand, sizes = Operand(shared(systems.poisson(side))[0]), []
        reduce = operand.ranks._reduced
        operand.ranks._reduced = lambda values, how: (sizes.append(np.size(values)), reduce(values, how))[1]  # noqa: B023
        operand.described()
        sent.append(sizes)
    assert sent[0] == sent[1] and 0 < sum(sent[0]) < 20_000


def check_a_ranks_memory_follows_its_own_rows():
    """All ranks but the last own 100 rows, whatever the whole."""
    peaks = []
    for n in (2_000, 2_000, 400_000):
        own = 100 if WORLD.rank < WORLD.size - 1 else n - 100 * (WORLD.size - 1)
        rows = systems.line(n, centre=4.0)[100 * WORLD.rank :][:own]
        matrix = PETSc.Mat().createAIJ((rows.shape,) * 2, csr=(rows.indptr, rows.indices, rows.data))
        x, b = matrix.createVecs()
        b.set(1.0)
        tracemalloc.start()
        precondor.petsc.solve(matrix, b, x, candidates="jacobi+cg")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] < peaks[1] + 100_000) == (WORLD.rank < WORLD.size - 1)


def check_it_moves_on_from_a_failure_and_from_a_slow_iteration():
    # Gaussian elimination without pivoting meets a zero in every second row.
    A = sp.csr_array(sp.kron(sp.eye_array(60), [[1.0, 1, 0], [1, 1, 1], [0, 1, 1]]))
    matrix, b, x = shared(A, block=3)
    with given("-sub_pc_factor_shift_type none"), ranked("ilu0", "lu"):
        solution = precondor.petsc.solve(matrix, b, x)
    assert [(each.candidate, each.status) for each in solution.attempts] == [
        ("ilu0", "setup_failed"),
        ("lu", "converged"),
    ]
    assert_right(A, x)
    matrix, b, x = shared(A := systems.line(20_000, centre=2.0001))
    with ranked("none", "cholesky"):
        solution = precondor.petsc.solve(matrix, b, x)
    assert solution.attempts[0].status == "abandoned" and solution.preconditioner == "cholesky"
    assert_right(A, x)


def check_a_dense_row_is_kept_from_set_ups_that_it_would_fill():
    hub = sp.coo_array((np.full(8000, 1e-3), (np.zeros(8000, int), np.arange(8000))), shape=(8000, 8000))
    matrix, b, x = shared(A := sp.csr_array(systems.line(8000, centre=3.0) + hub + hub.T))
    for name in ("ilut", "amg_sa"):
        with ranked(name, "jacobi"):
            solution = precondor.petsc.solve(matrix, b, x)
        assert "its fill would take more work" in solution.attempts[0].detail
        assert_right(A, x)


@contextlib.contextmanager
def ranked(*names):
    """Wrong advice: the first is said to be far the cheapest."""
    from precondor.advisor.forecast import Forecast

    forecasts = {name: Forecast(1e-5 * 300**k, 1e-5 * 300**k, 0.0) for k, name in enumerate(names)}
    with pytest.MonkeyPatch.context() as patch:
        advice = precondor.Recommendation(list(names), [], "wrong", forecasts)
        patch.setattr("precondor.backends.petsc.backend.advice_for", lambda *_: advice)
        yield


def check_cg_is_kept_from_an_indefinite_matrix():
    for A in (systems.poisson(30) - 0.5 * sp.eye_array(900), systems.saddle(12)):
        matrix, b, x = shared(A)
        assert not any("cg" in name.split("+") for name in precondor.petsc.solve(matrix, b, x).recommendation.ranking)
        assert "-ksp_type gmres" in precondor.recommend(A, "none+cg").petsc_options
    matrix, b, x = shared(A := systems.poisson(30) - 0.5 * sp.eye_array(900))
    with ranked("jacobi+cg", "none+cg", "cholesky"):
        solution = precondor.petsc.solve(matrix, b, x)
    assert [each.candidate for each in solution.attempts] == ["jacobi+cg", "cholesky"]
    assert_right(A, x)


def check_a_small_residual_does_not_pass_for_a_small_error():
    A = systems.neumann(40) + 1e-11 * sp.eye_array(1600)
    known = 1 + np.random.default_rng(0).uniform(-0.5, 0.5, 1600)
    matrix, b, x = shared(A, A @ known)
    with ranked("jacobi+cg", "cholesky"):
        solution = precondor.petsc.solve(matrix, b, x)
    assert solution.status == "converged" and np.abs(whole(x) - known).max() < 1e-3
    precondor.petsc.solve(matrix, b, x, preconditioner="jacobi+cg")
    assert np.abs(whole(x) - known).max() > 0.5


def check_the_rounding_floor_and_singular_systems():
    A, smooth = systems.line(100_000), np.sin(np.linspace(0, np.pi, 100_000))
    matrix, b, x = shared(A, smooth)
    solution = precondor.petsc.solve(matrix, b, x)
    exact = precondor.solve(A, smooth, policy="accuracy").x
    assert solution.status == "rounding_limit" and np.abs(whole(x) - exact).max() < 1e-3 * exact.max()
    A = systems.neumann(12)
    matrix, b, x = shared(A, balanced := load(A) - load(A).mean())
    assert precondor.petsc.solve(matrix, b, x).solved and systems.residual(A, whole(x), balanced) <= 1e-8
    assert precondor.petsc.solve(*shared(A), raise_on_failure=False).status == "inconsistent"
    with pytest.raises(precondor.SolveError, match="singular"):
        precondor.petsc.solve(*shared(np.arange(1.0, 10).reshape(3, 3), np.array([1.0, 1, 2])))


def check_an_error_on_one_rank_reaches_all():
    def fail_on_the_last(*_):
        if WORLD.rank == WORLD.size - 1:
            raise KeyError("mine")

    A = systems.poisson(10)
    spoiled = A.copy()
    spoiled.data[-1] = np.nan
    with pytest.raises(precondor.InputError, match="Row 99"):
        precondor.petsc.solve(*shared(spoiled))
    with pytest.raises(precondor.InputError, match=r"b\[99\]"):
        precondor.petsc.solve(*shared(A, np.r_[np.ones(99), np.inf]))
    with pytest.raises(precondor.InputError, match="model"):
        precondor.petsc.solve(*shared(A), model="absent")
    with pytest.raises(KeyError, match="mine"):
        precondor.petsc.solve(*shared(A), callback=fail_on_the_last)
    with given("-sub_pc_type nonsense"), pytest.raises(precondor.SolveError, match="nonsense"):
        precondor.petsc.solve(*shared(A), preconditioner="ilu0")
    assert precondor.petsc.solve(*shared(A)).solved


def check_limits_end_all_ranks_together():
    def ending(**options):
        solution = precondor.petsc.solve(*shared(systems.poisson(40)), raise_on_failure=False, **options)
        return solution.status, solution.iterations

    assert ending(candidates="none+cg", max_iterations=7) == ("iteration_limit", 7)
    assert ending(candidates="none+cg", callback=lambda step, _: step == 3 and WORLD.rank == 0) == ("stopped", 3)
    assert ending(time_limit=0 if WORLD.rank == 0 else 100) == ("time_limit", 0)
    assert ending(candidates="lu", memory_limit=1)[0] == "memory_limit"


def check_auto_works_by_options_alone_and_keeps_its_set_up():
    matrix, b, x = shared(A := systems.saddle(12) + sp.diags_array([0.1], offsets=[1], shape=(276, 276)))
    with given(AUTO.replace("-ksp", "-flow_ksp")):
        ksp, heard = ksp_for(matrix, "flow_"), []
        ksp.setMonitor(lambda _, step, residual: heard.append(step))
        ksp.setFromOptions()
        ksp.solve(b, x)
        assert ksp.getConvergedReason() > 0 and heard == list(range(1, ksp.getIterationNumber() + 1))
        assert_right(A, x)
        ksp.solve(b, x)
        assert "setup" not in ksp.getPythonContext().solution.seconds
        matrix.scale(2.0)
        ksp.solve(b, x)
        assert_right(2 * A, x)
        ksp.solveTranspose(b, x)
        assert_right(2 * A.T, x)
    with given(AUTO):
        ksp = ksp_for((unsolvable := shared(systems.neumann(6)))[0])
        ksp.setFromOptions()
        ksp.solve(*unsolvable[1:])
        assert ksp.getConvergedReason() < 0


def check_auto_inside_a_newton_iteration():
    A = systems.poisson(20)
    matrix, b, x = shared(A)
    jacobian = matrix.copy()

    def residual(_, u, f):
        matrix.mult(u, f)
        f.array[:] += u.array_r**3 - b.array_r

    def linearise(_, u, J, P):
        matrix.copy(J)
        J.setDiagonal(3 * u * u, addv=True)

    with given(f"{AUTO} -snes_rtol 1e-10"):
        snes = PETSc.SNES().create()
        snes.setFunction(residual, b.duplicate())
        snes.setJacobian(linearise, jacobian)
        snes.setFromOptions()
        snes.solve(None, x)
    assert np.abs(A @ whole(x) + whole(x) ** 3 - load(A)).max() < 1e-8


def check_the_users_options_stay_in_force():
    matrix, b, x = shared(A := systems.poisson(25))
    with given("-pc_type sor -ksp_type tfqmr -ksp_rtol 1e-4"):
        solution = precondor.petsc.solve(matrix, b, x)
    assert (solution.preconditioner, solution.method) == ("sor", "tfqmr")
    assert 1e-8 < systems.residual(A, whole(x), load(A)) <= 1e-4
    plain = precondor.petsc.solve(matrix, b, x, preconditioner="ilu0").iterations
    with given("-sub_pc_factor_levels 4"):
        assert precondor.petsc.solve(matrix, b, x, preconditioner="ilu0").iterations < plain
    with given(AUTO):
        ksp = ksp_for(matrix)
        ksp.getPC().setType("gamg")
        ksp.setFromOptions()
        ksp.solve(b, x)
        assert ksp.getPythonContext().solution.preconditioner == ksp.getPC().getType() == "gamg"
    with given("-mine_pc_type jacobi"):
        precondor.petsc.configure(ksp := ksp_for(matrix, "mine_"))
    assert ksp.getPC().getType() == "jacobi" and ksp.getTolerances()[0] == 1e-8
    (ksp := ksp_for(matrix)).setType("bcgs")
    precondor.petsc.configure(ksp)
    assert ksp.getType() == "bcgs"


def check_configure_leaves_a_plain_ksp_that_solves():
    for A in (
        systems.poisson3d(12),
        systems.saddle(12),
        systems.convection(30),
        systems.poisson(30) - sp.eye_array(900),
    ):
        for candidates in ("all", "ilut") if A.diagonal().all() else ("all", "schur"):
            matrix, b, x = shared(A)
            advice = precondor.petsc.configure(ksp := ksp_for(matrix), candidates=candidates)
            assert f"-pc_type {ksp.getPC().getType()} " in f"{advice.petsc_options} "
            ksp.solve(b, x)
            if candidates == "all":
                assert ksp.getConvergedReason() > 0
                assert_right(A, x)


def check_other_storage_block_sizes_and_a_near_null_space():
    A = systems.blocks(14, [[3, 1], [1, 2]])
    for kind in ("baij", "sbaij", "dense"):
        matrix, b, x = shared(A, block=2)
        matrix.setOption(PETSc.Mat.Option.SYMMETRIC, True)
        assert precondor.petsc.solve(matrix.convert(kind), b, x).recommendation.block_size == 2
        assert_right(A, x)
    # With signs flipped at random, the smooth mode is no longer the constant.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], 3600)
    A = sp.diags_array(signs) @ systems.poisson(60) @ sp.diags_array(signs)
    (matrix, b, x), mode = shared(A), shared(A, signs / 60)[1]
    blind = precondor.petsc.solve(matrix, b, x, preconditioner="amg_sa+cg").iterations
    matrix.setNearNullSpace(PETSc.NullSpace().create(vectors=[mode]))
    assert precondor.petsc.solve(matrix, b, x, preconditioner="amg_sa+cg").iterations < blind / 2


def check_tuned_settings_replay():
    matrix, b, x = shared(A := systems.convection(30))
    settings = precondor.petsc.tune(matrix, b, time_limit=1, candidates="ilut")
    assert len(set(map(str, WORLD.allgather(settings)))) == 1 and settings.engine == "petsc"
    steps = []
    for fill in (0, 3):
        chosen = precondor.Settings("ilut", {"fill": fill, "overlap": fill}, engine="petsc")
        steps.append(precondor.petsc.solve(matrix, b, x, settings=chosen).iterations)
    assert steps[1] < steps[0]
    solution = precondor.petsc.solve(matrix, b, x, settings=settings, candidates="ilut")
    assert settings.iterations in (None, solution.iterations)
    assert_right(A, x)


def auto_for(A, P=None, options=""):
    """As DOLFINx does, it deletes the options before the first solve."""
    ksp = ksp_for(A)
    ksp.setOperators(A, P)
    with given(f"{AUTO} {options}"):
        ksp.setFromOptions()
    return ksp


def check_the_hard_systems_come_out_as_by_every_other_way():
    for name in hard.NAMES:
        matrix, b, x = shared(*hard.trap(name)[:2])
        with warnings.catch_warnings(action="ignore", category=precondor.PrecondorWarning):
            solution = precondor.petsc.solve(matrix, b, x, raise_on_failure=False)
            hard.assert_right(name, hard.Result(whole(x), solution.solved, solution.status))
            with ranked("jacobi" if "tenths" in name else "jacobi+cg", "lu"):
                (ksp := auto_for(matrix)).solve(b, x)
        hard.assert_right(name, hard.Result(whole(x), ksp.getConvergedReason() > 0))
        assert "ground" not in name or f"unknowns 0 to {x.size - 1} float" in solution.message


def check_blocks_are_joined_across_the_ranks():
    random = np.random.default_rng(0)
    links = sp.coo_array((np.ones(150), random.integers(0, 300, (2, 150))), shape=(300, 300))
    count, labels = connected_components(links, directed=False)
    operand = Operand(shared(links + 9 * sp.eye_array(300))[0])
    blocks = operand.halo.structure().blocks
    found = blocks.spread(blocks.sums(np.arange(300.0)[own_rows(300)]))
    assert np.array_equal(found, np.bincount(labels, np.arange(300.0), count)[labels][own_rows(300)])


def check_auto_notices_a_change_inside_a_nest_or_a_transpose():
    A = systems.convection(12)
    parts = [shared(A)[0] for _ in range(3)]
    nest = PETSc.Mat().createNest([[parts[0], None], [None, parts[1]]])
    for outer, part in ((nest, parts[0]), (PETSc.Mat().createTranspose(parts[2]), parts[2])):
        x, b = outer.createVecs()
        b.set(1.0)
        ksp = auto_for(outer)
        for _ in range(2):
            ksp.solve(b, x)
            assert ksp.getConvergedReason() > 0 and (b - outer * x).norm() <= 1.001e-8 * b.norm()
            part.scale(3.0)
            part.assemble()


def check_no_solve_keeps_its_set_up():
    matrix, b, x = shared(systems.poisson(145))
    ksp, sizes = auto_for(matrix), []
    gc.disable()
    try:
        for _ in range(14):
            precondor.petsc.solve(matrix, b, x)
            matrix.scale(1.01)
            ksp.solve(b, x)
            sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096)
    finally:
        gc.enable()
    assert sizes[-1] - max(sizes[:4]) < 15 * 2**20


def check_auto_gives_a_negative_reason_for_nan():
    spoiled = (A := systems.poisson(10)).copy()
    spoiled.data[-1] = np.nan
    for matrix, b, x in (shared(spoiled), shared(A, np.r_[np.nan, np.ones(99)])):
        (ksp := auto_for(matrix)).solve(b, x)
        assert ksp.getConvergedReason() == PETSc.KSP.ConvergedReason.DIVERGED_NANORINF


def check_a_null_space_on_the_matrix_is_taken_out():
    A = systems.neumann(20)
    balanced = load(A) - load(A).mean()
    for name in ("cholesky", "ilu0+cg", "amg_sa+cg"):
        matrix, b, x = shared(A, balanced + 1e-6)
        matrix.setNullSpace(PETSc.NullSpace().create(constant=True))
        with ranked(name, "lu"):
            (ksp := auto_for(matrix)).solve(b, x)
        assert ksp.getConvergedReason() > 0 and abs(x.sum()) < 1e-9 and systems.residual(A, whole(x), balanced) < 1.1e-8


def check_a_matrix_that_has_lost_its_symmetry_is_not_taken_for_symmetric():
    matrix, b, x = shared(A := systems.poisson(20))
    matrix.setOption(PETSc.Mat.Option.SYMMETRIC, True)
    matrix.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
    (ksp := auto_for(matrix)).solve(b, x)
    matrix.zeroRows([row for row in range(0, 400, 7) if row in range(*matrix.getOwnershipRange())])
    ksp.solve(b, x)
    is_fixed = np.arange(400) % 7 == 0
    assert_right(sp.diags_array(1.0 - is_fixed) @ A + sp.diags_array(1.0 * is_fixed), x)
    ranking = ksp.getPythonContext().solution.recommendation.ranking
    assert not any(name == "cholesky" or name.endswith("+cg") for name in ranking)


def check_auto_reuses_a_preconditioner_when_told_to():
    for name in ("cholesky", "ilu0"):
        matrix, b, x = shared(A := systems.poisson(20))
        with ranked(name, "lu"):
            (ksp := auto_for(matrix)).solve(b, x)
            for shift, reuse in ((0.1, True), (0.2, True), (0.3, False)):
                matrix.shift(0.1)
                ksp.getPC().setReusePreconditioner(reuse)
                ksp.solve(b, x)
                assert_right(A + shift * sp.eye_array(400), x)
                assert ("setup" not in ksp.getPythonContext().solution.seconds) == reuse


def check_auto_follows_the_callers_convergence_test():
    matrix, b, x = shared(A := systems.poisson(30))
    for enough, reason in ((1e-2, 3), (1e-12, 2), (np.inf, -3)):
        ksp, goal = auto_for(matrix), enough * b.norm()
        ksp.setConvergenceTest(lambda _, step, norm, goal=goal, reason=reason: reason if step and norm < goal else 0)
        with ranked("jacobi+cg", "lu"):
            ksp.solve(b, x)
        assert ksp.getConvergedReason() == reason
        assert 1e-4 * min(enough, 1) < systems.residual(A, whole(x), load(A)) < enough


def check_auto_takes_an_operator_beside_an_assembled_matrix():
    matrix, b, x = shared(A := systems.convection(20))

    class Product:
        def mult(self, _, x, y):
            matrix.mult(x, y)

    operator = PETSc.Mat().createPython(matrix.getSizes(), Product())
    operator.assemble()
    ksp = auto_for(operator, shared(systems.poisson(20))[0])
    for scale in (1, 2):
        ksp.solve(b, x)
        assert ksp.getConvergedReason() > 0
        assert_right(scale * A, x)
        matrix.scale(2.0)


def check_an_option_that_was_deleted_after_it_was_read_stays_in_force():
    matrix, b, x = shared(A := systems.poisson(15))
    for kind in ("bjacobi", "none", "sor"):
        (ksp := auto_for(matrix, options=f"-pc_type {kind}")).solve(b, x)
        assert ksp.getPythonContext().solution.preconditioner == kind
        assert_right(A, x)


def check_configure_gives_each_option_to_what_reads_it():
    matrix, b, x = shared(A := systems.poisson(15))
    precondor.petsc.configure(ksp := ksp_for(matrix), candidates="chebyshev+cg")
    ksp.solve(b, x)
    inner = ksp.getPC().getKSP()
    assert (inner.getType(), inner.getPC().getType()) == ("chebyshev", "jacobi")
    assert_right(A, x)
    precondor.petsc.configure(ksp_for(matrix), candidates="gauss_seidel")
    assert not any("inode" in name for name in PETSc.Options().getAll())


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    outcomes = {}
    for name, check in list(globals().items()):
        if name.startswith("check_") and (len(sys.argv) < 3 or sys.argv[2] in name):
            try:
                check()
                outcomes[name] = ""
            except BaseException:
                outcomes[name] = traceback.format_exc()
            Path(sys.argv[1], f"{WORLD.rank}.json").write_text(json.dumps(outcomes))
            WORLD.Barrier()
