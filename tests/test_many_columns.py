"""Many right-hand sides through a factorisation at once get what each would get alone."""

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from benchmarks.trust.reference import reference
from precondor.cost.budget import Budget
from tests import systems
from tests.factors import alter_set_ups, perturbed_inverse, random_block, relative_error, with_blocks, with_inverse

EXACT = {"candidates": ["lu_symmetric", "lu"]}


@pytest.fixture
def widths(monkeypatch):
    found = []
    alter_set_ups(monkeypatch, lambda chosen, setup, system: with_blocks(system, found))
    return found


def in_blocks(solution):
    return sum("in a block" in attempt.detail for column in solution.columns for attempt in column.attempts)


def check_columns(A, B, solution):
    sizes, scale = abs(sp.csr_array(A)), 1 / abs(sp.csr_array(A)).max(axis=1).toarray().ravel()
    for b, x, column in zip(B.T, solution.x.T, solution.columns, strict=True):
        r = b - A @ x
        assert column.status == "converged" and np.shares_memory(column.x, x)
        assert column.residual == pytest.approx(np.linalg.norm(r) / np.linalg.norm(b), rel=0.1, abs=0)
        assert column.scaled_residual == pytest.approx(
            np.linalg.norm(scale * r) / np.linalg.norm(scale * b), rel=0.1, abs=0
        )
        assert 0.2 < column.backward_error / (abs(r) / (sizes @ abs(x) + abs(b))).max() < 5
        assert column.residual <= 1e-8 and len(column.history) == column.iterations + 1


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("layout", "order", "scale"), [("csr", "C", 1), ("coo", "F", 1), ("csc", "C", 2.0**70)])
@pytest.mark.parametrize("transpose", [False, True])
def test_every_column_is_measured(widths, dtype, layout, order, scale, transpose):
    A = (scale * systems.scattered(80, 0, dtype=dtype)).asformat(layout)
    B = np.array(random_block(80, 300, dtype) * np.geomspace(1e-9, 1e9, 300), order=order)
    B.flags.writeable = False
    solution, M = precondor.Solver(A, **EXACT).solve(B, transpose=transpose), A.T if transpose else A
    check_columns(M, B, solution)
    assert relative_error(solution.x, np.linalg.solve(M.toarray(), B)) < 1e-13
    assert all(1e-17 < column.error_estimate < 1e-13 for column in solution.columns)
    assert in_blocks(solution) == sum(widths) > 290 and len(widths) == 2


def test_a_named_factorisation_gives_no_estimates(widths):
    A, B = systems.convection(10), random_block(100, 20)
    solution = precondor.solve(A, B, preconditioner="lu")
    check_columns(A, B, solution)
    assert in_blocks(solution) == 19 and solution.error_estimate is None


def test_columns_of_any_size_share_a_block(widths):
    A, B = systems.convection(10), random_block(100, 30)
    B[:, [7, 8, 20]] *= [0, 1e300, 1e-300]
    solution = precondor.solve(A, B, **EXACT)
    assert solution.status == "converged" and in_blocks(solution) == 28 and not solution.x[:, 7].any()
    assert all(systems.residual(A, solution.x[:, k], B[:, k]) < 1e-14 for k in range(8, 30))


@pytest.mark.parametrize("size", [1e-7, 1e-4])
def test_approximate_factors_are_refined_in_blocks(monkeypatch, size):
    alter_set_ups(monkeypatch, lambda _, setup, system: with_inverse(system, perturbed_inverse(setup, size), []))
    A, B = systems.convection(10), random_block(100, 40)
    solution = precondor.solve(A, B, **EXACT)
    check_columns(A, B, solution)
    assert in_blocks(solution) == 39 and all(column.iterations > 1 for column in solution.columns)


@pytest.mark.parametrize(("options", "bound"), [({"error_limit": 1e-9}, 1e-12), ({"policy": "accuracy"}, 1e-14)])
def test_errors_that_cannot_be_foreseen_are_measured_and_corrected(widths, options, bound):
    A = sp.csr_array(systems.line(150) @ systems.line(150))
    B = A @ random_block(150, 16)
    solution = precondor.solve(A, B, **EXACT, **options)
    assert in_blocks(solution) == 15
    for b, column in zip(B.T, solution.columns, strict=True):
        error = relative_error(column.x, reference(A, b).x)
        assert error <= min(bound, 10 * column.error_estimate)


def test_at_the_rounding_floor_blocks_serve_too(widths):
    solution = precondor.solve(systems.convection(10), random_block(100, 300), rtol=1e-18, **EXACT)
    assert {column.status for column in solution.columns} == {"rounding_limit"}
    assert in_blocks(solution) == 299


def test_chunks_fit_in_the_memory_limit(widths):
    A, B = systems.line(2000, centre=3.0), random_block(2000, 100)
    check_columns(A, B, precondor.solve(A, B, memory_limit=5e6, **EXACT))
    assert 0 < 5 * max(widths) * B[:, 0].nbytes < 5e6 - B.nbytes


def test_the_time_limit_is_heard_between_chunks(widths, monkeypatch):
    monkeypatch.setattr(Budget, "is_overdue", property(lambda budget: bool(widths)))
    B = random_block(100, 300)
    B[:, 10] *= 1e200
    solution = precondor.solve(systems.convection(10), B, time_limit=1e9, raise_on_failure=False, **EXACT)
    late = [k for k, column in enumerate(solution.columns) if column.status == "time_limit"]
    assert late == list(range(1 + widths[0], 300)) and not solution.x[:, late].any()


def test_a_callback_hears_of_every_column(widths):
    heard = []
    precondor.solve(systems.convection(10), random_block(100, 12), callback=lambda *step: heard.append(step), **EXACT)
    assert len(heard) >= 12
