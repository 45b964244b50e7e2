"""Iterating on a device. These run on CPU tensors, and on a GPU too where there is one."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import spsolve
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import precondor
import precondor.torch
from precondor.device import graphs, resident
from precondor.device.place import sparse_on
from tests import systems
from tests.systems import assert_solves

torch.set_num_threads(1)
pytestmark = pytest.mark.parametrize("device", ["cpu", *["cuda:0"] * torch.cuda.is_available()])


def uneven(A):
    scale = sp.diags_array(np.random.default_rng(0).uniform(0.5, 2, A.shape[0]))
    return sp.csr_array((scale @ A @ scale + (scale @ A.conj().T @ scale).conj().T) / 2)


MATRICES = {
    "definite": uneven(systems.poisson3d(11)),
    "negative": -systems.poisson(30),
    "hermitian": systems.hermitian(30),
    "flow": systems.convection(30),
    "complex": sp.csr_array(systems.convection(30) + 0.3j * sp.eye_array(900)),
    "nodes": sp.csr_array(sp.kron(systems.poisson(20), np.eye(3) + 0.4)),
}
PAIRS = [
    (matrix, f"{name}+{method}")
    for matrix in MATRICES
    for name in ("none", "jacobi", "chebyshev", "amg_sa", "amg_rs")
    for method in (("gmres", "bicgstab") if matrix in ("flow", "complex") else ("cg", "gmres"))
    if name != "amg_rs" or MATRICES[matrix].dtype.kind != "c"
]


def load(A):
    return np.cos(np.arange(A.shape[0]) ** 2) + 1


def assert_near(x, A, b):
    reference = spsolve(sp.csc_array(A), b)
    assert np.abs(x - reference).max() < 1e-6 * np.abs(reference).max()


@pytest.mark.parametrize(("matrix", "name"), PAIRS)
def test_steps_agree_with_the_compiled_solver(matrix, name, device):
    A, (preconditioner, method) = MATRICES[matrix], name.split("+")
    b = load(A)
    solution = precondor.solve(A, b, preconditioner=name, device=device)
    assert_solves(A, solution, b)
    assert_near(solution.x, A, b)
    assert [attempt.device for attempt in solution.attempts] == [device]
    if preconditioner.startswith("amg"):  # the host smooths otherwise, so it borrows the device's cycle
        M, steps = precondor.preconditioner(A, name, device=device), []
        more = {"restart": 30, "callback_type": "pr_norm"} if method == "gmres" else {}
        getattr(precondor, method)(A, b, rtol=1e-8, M=M, callback=steps.append, **more)
        assert solution.iterations <= 2.5 * precondor.solve(A, b, preconditioner=name).iterations + 2
        assert -3 <= solution.iterations - len(steps) <= 1  # the compiled GMRES is not flexible
    else:
        compiled = precondor.solve(A, b, preconditioner=name, policy="stable")
        slack = 0.1 if method == "bicgstab" else 0.01  # rounding errors soon part its paths
        assert abs(solution.iterations - compiled.iterations) <= 1 + slack * compiled.iterations
        np.testing.assert_allclose(solution.history[:5], compiled.history[:5], rtol=1e-3)


def test_the_polynomial_saves_most_of_jacobis_steps(device):
    A = MATRICES["definite"]
    plain, polynomial = (
        precondor.solve(A, load(A), preconditioner=f"{name}+cg", device=device) for name in ("jacobi", "chebyshev")
    )
    assert polynomial.iterations < 0.4 * plain.iterations


class Recording(TorchDispatchMode):
    """As a CUDA graph: it holds the operations with their very tensors and numbers, and none of the Python."""

    def __init__(self):
        super().__init__()
        self.operations, self.before = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default, "the host read from the device"
        dense = [t for t in tree_leaves((args, kwargs)) if torch.is_tensor(t) and t.layout == torch.strided]
        self.before += [(tensor, tensor.clone()) for tensor in dense if operation._schema.is_mutable]
        result = operation(*args, **kwargs or {})
        self.operations.append((operation, args, kwargs or {}, result))
        return result

    def undo(self):
        for tensor, value in reversed(self.before):
            tensor.copy_(value)

    def replay(self):
        made = {}

        def latest(each):
            return made.get(id(each), each)

        for operation, *given, result in self.operations:
            args, kwargs = tree_map(latest, given)
            made |= zip(map(id, tree_leaves(result)), tree_leaves(operation(*args, **kwargs)), strict=True)


def record_steps(monkeypatch):
    """From now on, steps are replayed as on a GPU. Returns the recordings, as they are made."""
    recordings = []

    def captured(step, device):
        with Recording() as recording:
            step()
        recording.undo()
        recordings.append(recording)
        return recording.replay

    monkeypatch.setattr(graphs, "captured", captured)
    return recordings


@pytest.mark.parametrize("name", ["jacobi+cg", "amg_sa+cg", "chebyshev+bicgstab", "amg_sa"])
@pytest.mark.parametrize("columns", [1, 2])
def test_a_step_can_be_recorded_and_replayed(name, columns, device, monkeypatch):
    A = MATRICES["nodes"]
    sides = np.column_stack([load(A), np.arange(A.shape[0])])[:, :columns]
    expected = precondor.solve(A, sides, preconditioner=name, device=device)
    recordings = record_steps(monkeypatch)
    replayed = precondor.solve(A, sides, preconditioner=name, device=device)
    assert len(recordings) == 1
    assert replayed.iterations == expected.iterations
    np.testing.assert_allclose(replayed.x, expected.x, rtol=1e-9)


@pytest.mark.parametrize(
    ("matrix", "name"), [("definite", "jacobi+cg"), ("definite", "amg_sa+cg"), ("flow", "jacobi+bicgstab")]
)
def test_training_uploads_the_pattern_and_records_a_step_only_at_first(matrix, name, device, monkeypatch):
    A, recordings, uploads, counts = MATRICES[matrix], record_steps(monkeypatch), [], []
    monkeypatch.setattr(resident, "sparse_on", lambda *given: uploads.append(1) or sparse_on(*given))
    pattern, b = sparse_on(A, torch.device(device)), torch.tensor(load(A), device=device, requires_grad=True)
    precondor.torch.forget()
    for step in range(5):
        changed = sp.csr_array(A + 1e-3 * step * sp.diags_array(A.diagonal()))
        values, b.grad = torch.tensor(changed.data, device=device), None
        x = precondor.torch.solve(pattern, b, values=values, candidates=[name], device=device)
        x.sum().backward()
        assert_near(x.numpy(force=True), changed, load(A))
        assert_near(b.grad.numpy(force=True), changed.T, np.ones(A.shape[0]))
        counts.append((len(uploads), len(recordings)))
    assert set(counts) == {counts[0]} and min(counts[0]) > 0


def test_new_values_leave_the_callers_matrices_alone_and_a_new_pattern_is_uploaded(device):
    A, b = MATRICES["flow"].copy(), load(MATRICES["flow"])
    solver = precondor.Solver(A, candidates=["jacobi"], device=device)
    for changed in (A, A + sp.eye_array(900), A + 0.1 * sp.eye_array(900, k=7), A):
        solver.update(changed)
        assert_near(solver.solve(b).x, changed, b)
    assert (MATRICES["flow"] != A).nnz == 0


@pytest.mark.parametrize(("matrix", "name"), [(m, n) for m, n in PAIRS if "gmres" not in n and m != "negative"])
def test_the_columns_of_b_take_their_steps_together(matrix, name, device):
    A = MATRICES[matrix]
    sides = np.column_stack([load(A), 1e-9 * np.arange(A.shape[0]), np.zeros(A.shape[0]), A @ np.ones(A.shape[0])])
    solution = precondor.solve(A, sides, preconditioner=name, device=device)
    for k in (0, 1, 3):
        assert_near(solution.x[:, k], A, sides[:, k])
        assert (solution.columns[k].attempts[0].status, solution.columns[k].attempts[0].detail) == (
            "converged",
            "in a block of 3",
        )
    assert not solution.x[:, 2].any()


def test_the_automatic_solver_makes_a_block_once_its_candidate_has_succeeded(device):
    A = MATRICES["definite"]
    sides = np.random.default_rng(0).random((A.shape[0], 9))
    solution = precondor.solve(A, sides, candidates=["jacobi+cg", "amg_sa+cg"], device=device)
    assert_near(solution.x, A, sides)
    assert [each.attempts[0].detail for each in solution.columns] == ["", *["in a block of 8"] * 8]


@pytest.mark.parametrize("matrix", [systems.poisson(10), systems.convection(10), systems.poisson(50)])
def test_a_small_system_is_factorised_on_the_host(matrix, device):
    solution = precondor.solve(matrix, load(matrix), device=device)
    assert_solves(matrix, solution, load(matrix))
    assert [attempt.device for attempt in solution.attempts] == ["host"]


@pytest.mark.parametrize("method", ["cg", "bicgstab", "gmres"])
def test_the_host_looks_only_every_few_steps(method, device, monkeypatch):
    looks, A = [], systems.poisson(50)
    for name in ("tolist", "item", "__float__", "__bool__", "cpu"):
        real = getattr(torch.Tensor, name)
        monkeypatch.setattr(torch.Tensor, name, lambda tensor, real=real: looks.append(1) or real(tensor))
    solution = precondor.solve(A, load(A), preconditioner="jacobi", method=method, device=device)
    assert 0 < len(looks) < solution.iterations / 3


def test_the_ranking_keeps_to_the_device(device):
    A = systems.poisson3d(25)
    solution = precondor.solve(A, load(A), device=device)
    assert_solves(A, solution, load(A))
    assert {attempt.device for attempt in solution.attempts} == {device}
    assert f" on {device}: converged" in str(solution.attempts[-1])
    assert not any(name.startswith(("ilu", "gauss", "schur", "block")) for name in solution.recommendation.ranking)


def test_a_system_that_needs_a_factorisation_goes_to_the_host(device):
    A = sp.csr_array(systems.convection(40)[np.random.default_rng(0).permutation(1600)])
    solution = precondor.solve(A, load(A), device=device, candidates=["none", "lu"])
    assert_solves(A, solution, load(A))
    assert (solution.attempts[-1].candidate, solution.attempts[-1].device) == ("lu", "host")


def test_a_hidden_error_is_found_on_a_device_too(device):
    A = sp.csr_array(systems.neumann(30) + 1e-10 * sp.eye_array(900))
    x = 1 + np.cos(np.arange(900))
    solution = precondor.solve(A, A @ x, device=device, candidates=["jacobi+cg"], raise_on_failure=False)
    assert solution.solved
    assert np.abs(solution.x - x).max() < 1e-3
    assert np.abs(precondor.solve(A, A @ x, device=device, preconditioner="jacobi+cg").x - x).max() > 0.1


@pytest.mark.parametrize("name", ["jacobi+cg", "amg_sa", "chebyshev+bicgstab"])
def test_rows_in_different_units_meet_the_scaled_check(name, device):
    units = sp.diags_array(np.repeat([1e-5, 1, 1e5], 300))
    A = sp.csr_array(units @ systems.poisson(30) @ units)
    b = A @ (x := load(A) / units.diagonal())
    solution = precondor.solve(A, b, device=device, candidates=[name])
    assert_solves(A, solution, b)
    assert np.abs(solution.x - x).max() < 1e-4 * x.max()


@pytest.mark.parametrize("name", ["jacobi", "chebyshev+bicgstab", "amg_sa"])
def test_a_solver_transposes_updates_and_pickles(name, device):
    A = MATRICES["complex"]
    solver, b = precondor.Solver(A, candidates=[name], device=device), load(A)
    assert_near(solver.solve(b, transpose="conjugate").x, A.conj().T, b)
    solver.update(changed := A + 0.01 * sp.eye_array(900))
    assert_near(solver.solve(b).x, changed, b)
    assert_near(solver.solve(b, transpose=True).x, changed.T, b)
    assert_near(pickle.loads(pickle.dumps(solver)).solve(b).x, changed, b)


def test_multigrid_that_was_set_up_on_two_threads(device):
    A = systems.poisson3d(42)
    one, two = (precondor.solve(A, load(A), preconditioner="amg_sa+cg", device=device, threads=k) for k in (1, 2))
    assert_solves(A, two, load(A))
    assert abs(one.iterations - two.iterations) <= 1


@pytest.mark.parametrize("n", [1, 2, 70])
@pytest.mark.parametrize("name", ["jacobi+cg", "jacobi+bicgstab", "none", "chebyshev+cg", "amg_sa+cg"])
def test_a_system_that_is_solved_in_one_step(n, name, device):
    solution = precondor.solve(2 * sp.eye_array(n), np.ones(n), preconditioner=name, device=device)
    np.testing.assert_allclose(solution.x, 0.5)


def test_limits_and_callbacks_hold(device):
    A, heard = systems.poisson(30), []
    options = {"preconditioner": "jacobi+cg", "device": device, "raise_on_failure": False}
    assert precondor.solve(A, load(A), max_iterations=7, **options).iterations == 7
    stopped = precondor.solve(A, load(A), callback=lambda step, _: heard.append(step) or step == 60, **options)
    assert (stopped.status, heard) == ("stopped", list(range(1, 61)))
    broken = precondor.solve(sp.diags_array([1.0, -1.0]), np.ones(2), **options | {"preconditioner": "none+cg"})
    assert broken.status == "breakdown"


def test_a_device_that_is_full_leaves_the_system_to_the_host(device, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(resident, "sparse_on", full)
    A = systems.poisson3d(14)
    solution = precondor.solve(A, load(A), device=device, candidates=["jacobi+cg", "cholesky"])
    assert_solves(A, solution, load(A))
    assert [(each.status, each.device) for each in solution.attempts] == [
        ("memory_limit", device),
        ("converged", "host"),
    ]


class Filling(TorchDispatchMode):
    """Every operation fails, from the one with this number on."""

    def __init__(self, room, error=torch.OutOfMemoryError):
        super().__init__()
        self.room, self.error, self.count = room, error, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += 1
        if self.count > self.room:
            raise self.error
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["jacobi+cg", "amg_sa", "chebyshev+bicgstab"])
@pytest.mark.parametrize(("columns", "transpose"), [(1, False), (1, True), (3, False)])
def test_a_device_that_fills_up_at_any_point_leaves_the_system_to_the_host(name, columns, transpose, device):
    A = sp.csr_array(
        systems.poisson3d(14) + sp.eye_array(2744) + 0.1 * ("cg" not in name[-2:]) * sp.eye_array(2744, k=1)
    )
    b = np.random.default_rng(0).random((2744, columns))

    def solved(filling):
        solver = precondor.Solver(A, 1, candidates=[name, "lu_symmetric"], device=device)
        with filling:
            solution = solver.solve(b, transpose=transpose)
        assert np.abs((A.T if transpose else A) @ solution.x - b).max() < 1e-6
        return solution.columns[-1].attempts[-1].device

    assert solved(whole := Filling(np.inf)) == device
    assert solved(Filling(0, RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"))) == "host"
    assert {solved(Filling(share * whole.count)) for share in (0.3, 0.6, 0.9)} == {"host"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda:99"}, "There is no GPU 'cuda:99'"),
        ({"device": "gpu"}, "must be one of PyTorch's"),
        ({"device": "meta"}, "is missing, or has no sparse products"),
        ({"preconditioner": "ilu0"}, "A device cannot run ilu0"),
        ({"method": "cbcg", "candidates": ["jacobi"]}, "A device cannot run jacobi"),
        ({"settings": precondor.Settings("ilut")}, "A device cannot run ilut"),
        ({"remember": "wins.json"}, "cannot be used with a device"),
    ],
)
def test_what_a_device_cannot_do_is_refused(options, message, device):
    with pytest.raises(precondor.InputError, match=message):
        precondor.solve(sp.eye_array(3), np.ones(3), **{"device": device} | options)


def test_pytorch_is_imported_only_when_asked_for(device):
    program = f"""
import sys, numpy as np, precondor
precondor.solve(np.eye(2), np.ones(2), preconditioner="chebyshev")
assert "torch" not in sys.modules
sys.modules["torch"] = None
for call in (lambda: precondor.solve(np.eye(2), np.ones(2), device={device!r}), lambda: precondor.torch):
    try:
        call()
    except (ImportError, precondor.InputError) as error:
        print(error)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout.count("needs PyTorch: pip install 'precondor[torch]'") == 2
