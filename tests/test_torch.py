"""The differentiable solve, against finite differences and PyTorch's dense solve."""

import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch import func
from torch.autograd import gradcheck, gradgradcheck

import precondor
from precondor.backends.native.backend import Native
from precondor.torch import forget, solve
from tests import systems

torch.set_num_threads(1)
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
EXAMPLE = Path(__file__).parent.parent / "data/examples/fit_conductivity.py"


@pytest.fixture(autouse=True)
def nothing_kept():
    forget()


@pytest.fixture
def set_ups(monkeypatch):
    made, real = [], Native.set_up
    monkeypatch.setattr(Native, "set_up", lambda self, *args, **more: made.append(1) or real(self, *args, **more))
    return made


def parts(A):
    coo = sp.coo_array(A)
    return torch.tensor(np.array(coo.coords), dtype=torch.int64), torch.tensor(coo.data)


def csr(A, values=None):
    values = torch.tensor(A.data) if values is None else values
    return torch.sparse_csr_tensor(torch.tensor(A.indptr), torch.tensor(A.indices), values, A.shape)


def coo(A, values=None):
    indices, own = parts(A)
    return torch.sparse_coo_tensor(indices, own if values is None else values, A.shape)


def noise(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


WAYS = {
    "made as CSR": lambda A, values, b: solve(csr(A, values), b),
    "made as COO": lambda A, values, b: solve(coo(A, values), b),
    "coalesced": lambda A, values, b: solve(coo(A, values).coalesce(), b),
    "values for CSR": lambda A, values, b: solve(csr(A), b, values=values),
    "values for COO": lambda A, values, b: solve(coo(A), b, values=values),
}


@pytest.mark.parametrize(
    ("way", "kind", "side"),
    [
        (way, kind, side)
        for way in WAYS
        for kind, side in ((float, float), (complex, complex), (float, complex), (complex, float))
        if (way, kind) != ("made as CSR", complex)  # PyTorch refuses that
        if kind is side or way == "values for CSR"
    ],
)
def test_first_and_second_derivatives(way, kind, side):
    A = systems.scattered(4, 1, 0.4, kind)
    values = torch.tensor(A.data, requires_grad=True)
    b = noise(4, 2, dtype=torch.complex128 if side is complex else torch.float64).requires_grad_()
    assert gradcheck(lambda *given: WAYS[way](A, *given), (values, b))
    assert gradgradcheck(lambda *given: WAYS[way](A, *given), (values, b), fast_mode=True)


def test_repeated_entries_in_any_order_are_added():
    indices = torch.tensor([[2, 0, 1, 0, 2, 1], [2, 0, 1, 0, 0, 2]])
    values, b = (noise(6) + 4).requires_grad_(), noise(3)
    pattern = torch.sparse_coo_tensor(indices, torch.ones(6), (3, 3))
    for function in (lambda v: solve(pattern, b, values=v), lambda v: solve(torch.sparse_coo_tensor(indices, v), b)):
        dense = torch.zeros(3, 3, dtype=b.dtype).index_put(tuple(indices), values, accumulate=True)
        torch.testing.assert_close(function(values), torch.linalg.solve(dense, b))
        assert gradgradcheck(function, (values,))


@pytest.mark.parametrize("make", [csr, coo])
@pytest.mark.parametrize("options", [{}, {"candidates": ["ilu0"]}, {"candidates": ["amg_sa"], "device": "cpu"}])
@pytest.mark.parametrize("shift", [0, 0.2j])
def test_a_sparse_leaf_gets_a_sparse_gradient(make, options, shift):
    matrix = sp.csr_array(systems.convection(12) + shift * sp.eye_array(144))
    A, b = make(matrix).requires_grad_(), noise(144)
    solve(A, b, rtol=1e-11, **options).abs().square().sum().backward()
    dense = torch.tensor(matrix.toarray(), requires_grad=True)
    torch.linalg.solve(dense, b.to(dense.dtype)).abs().square().sum().backward()
    assert A.grad.layout == A.layout
    torch.testing.assert_close(A.grad.to_dense(), dense.grad * (dense != 0), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("make", [csr, coo])
def test_no_gradient_is_ever_dense(make):
    A = systems.line(300_000, centre=4.0)  # 720 GB if dense
    values = torch.tensor(A.data, requires_grad=True)
    solve(make(A, values), torch.ones(300_000, dtype=torch.float64)).sum().backward()
    assert values.grad[450_000].item() == pytest.approx(-0.25)


@pytest.mark.parametrize("name", ["lu_symmetric", "ilu0", "amg_sa"])
def test_one_set_up_serves_both_passes_and_later_calls(name, set_ups):
    A, solutions = csr(systems.convection(40)).requires_grad_(), []
    for scale in (1, 2):
        solve(A, scale * noise(1600), candidates=[name], on_solution=solutions.append).sum().backward()
    assert len(set_ups) == 1
    assert [each.preconditioner for each in solutions] == [name] * 4


def test_an_optimisers_step_in_place_is_noticed_and_the_set_up_is_kept(set_ups):
    matrix, b = systems.poisson3d(16), noise(4096)
    values = torch.tensor(matrix.data, requires_grad=True)
    optimiser = torch.optim.SGD([values], lr=1e-5)
    for _ in range(5):
        optimiser.zero_grad()
        x = solve(csr(matrix, values), b, candidates=["amg_sa"])
        assert (csr(matrix, values.detach()) @ x.detach() - b).norm() <= 1e-8 * b.norm()
        x.square().sum().backward()
        optimiser.step()
    assert len(set_ups) < 5


@pytest.mark.parametrize("steps", [3, 7])
def test_a_chain_of_different_matrices_differentiates_each_as_it_was(steps, set_ups):
    matrix = systems.convection(5)
    pattern, gradients = csr(matrix), []
    for step in (
        lambda values, u: solve(pattern, u, values=values),
        lambda values, u: torch.linalg.solve(coo(matrix, values).to_dense(), u),
    ):
        values, u = torch.tensor(matrix.data, requires_grad=True), noise(25)
        for _ in range(steps):
            u = step(values * (0.3 + u.square().mean().tanh()), u)
        gradients += torch.autograd.grad(u.sum(), values)
    torch.testing.assert_close(*gradients)
    assert len(set_ups) == steps if steps == 3 else steps < len(set_ups) < 2 * steps


def test_forgetting_before_the_backward_pass_only_costs_time(set_ups):
    b = noise(25).requires_grad_()
    x = solve(csr(matrix := systems.convection(5)), b)
    forget()
    x.sum().backward()
    np.testing.assert_allclose(matrix.T @ b.grad.numpy(), 1)
    assert len(set_ups) == 2


def test_x_is_not_copied_and_the_inputs_are_left_alone():
    A, b, solutions = csr(systems.poisson(5)), noise(25), []
    x = solve(A, b, on_solution=solutions.append)
    assert np.shares_memory(x.numpy(), solutions[0].x)
    assert torch.equal(b, noise(25))
    assert np.array_equal(A.values(), systems.poisson(5).data)


@pytest.mark.parametrize(
    ("of_A", "of_b", "of_x"),
    [
        (torch.float32, torch.float32, torch.float32),
        (torch.float32, torch.complex64, torch.complex64),
        (torch.int64, torch.int32, torch.float64),
        (torch.float32, torch.float64, torch.float64),
    ],
)
def test_types_promote(of_A, of_b, of_x):
    matrix = systems.poisson(4)
    x = solve(csr(matrix).to(of_A), torch.ones(16, dtype=of_b))
    assert x.dtype == of_x
    np.testing.assert_allclose(matrix @ x.numpy(), 1, rtol=1e-5)


def test_a_set_up_from_inference_mode_serves_training():
    matrix, options = systems.convection(10), {"preconditioner": "amg_sa", "device": "cpu"}
    with torch.inference_mode():
        solve(csr(matrix), noise(100), **options)
    values = torch.tensor(matrix.data, requires_grad=True)
    (x := solve(csr(matrix, values), noise(100), **options)).sum().backward()
    assert (values.grad @ values).item() == pytest.approx(-x.sum().item())


def test_tensors_serve_as_options_and_as_the_guess():
    A, b, solutions = csr(systems.neumann(8)), torch.linspace(-1, 1, 64, dtype=torch.float64), []
    x = solve(A, b, null_space=torch.ones(64))
    assert abs(x.mean()) < 1e-9
    solve(A, b, x, null_space=torch.ones(64), on_solution=solutions.append)
    assert solutions[0].iterations == 0


def test_threads_do_not_mix_their_matrices():
    matrix, b = systems.convection(10), noise(100)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda scale: scale * solve(csr(scale * matrix), b), range(1, 25)))
    np.testing.assert_allclose(matrix @ np.transpose(answers), b[:, None].expand(100, 24), atol=1e-7)


def test_an_overflowed_gradient_comes_out_as_nan():
    b = noise(9).requires_grad_()
    solve(csr(systems.poisson(3)), b).backward(torch.full((9,), torch.inf, dtype=b.dtype))
    assert b.grad.isnan().all()


def test_an_unsolved_system_raises_and_spoils_nothing():
    pattern, b = csr(systems.poisson(3)), torch.ones(9, dtype=torch.float64)
    good = solve(pattern, b)
    with pytest.raises(precondor.SolveError):
        solve(pattern, b, values=0 * pattern.values())
    with pytest.raises(precondor.InputError, match="entries must be finite"):
        solve(pattern, b, values=torch.nan * pattern.values())
    torch.testing.assert_close(solve(pattern, b), good)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A, b: solve(A.to_dense(), b), "as from to_sparse_csr"),
        (lambda A, b: solve(sp.eye_array(3), b), "is of type dia_array"),
        (lambda A, b: solve(torch.ones(2, 3, 3).to_sparse(), b), "one square sparse matrix"),
        (lambda A, b: solve(torch.ones(2, 3).to_sparse_csr(), b), "one square sparse matrix"),
        (lambda A, b: solve(A, b.numpy()), "b must be a dense tensor"),
        (lambda A, b: solve(A, b, on_solution=[]), "on_solution must be a function"),
        (lambda A, b: solve(A, b[:2]), r"b has shape \(2,\)"),
        (lambda A, b: solve(A, b.to("meta")), "but b is on meta"),
        (lambda A, b: solve(A, b, values=b[:2]), "a dense tensor of 3 numbers"),
        (lambda A, b: solve(torch.sparse_csr_tensor([0, 1, 2, 3], [0, 1, 7], b, (3, 3)), b), "corrupt"),
        (lambda A, b: solve(torch.sparse_csr_tensor([0, 3, 2, 3], [0, 1, 2], b, (3, 3)), b), "corrupt"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(precondor.InputError, match=message):
        call(torch.eye(3).to_sparse_csr(), torch.ones(3))


def test_the_example_finds_the_conductivity(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["fit", "--size", "20", "--steps", "60", "-o", str(tmp_path / "fit.png")])
    found = runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert (found["fitted"] - found["truth"]).norm() < 0.5 * found["truth"].norm()
    assert (tmp_path / "fit.png").stat().st_size > 10_000


def doubled(tensor):
    tensor.data.mul_(2)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("is_kept", [True, False])
@pytest.mark.parametrize("changed", ["values", "b", "x"])
def test_what_is_changed_between_the_passes_does_not_reach_the_gradients(way, is_kept, changed):
    values, b = (torch.full((3,), size, dtype=torch.float64, requires_grad=True) for size in (2.0, 1.0))
    x = WAYS[way](sp.eye_array(3, format="csr"), values, b)
    loss = x.sum()
    doubled({"values": values, "b": b, "x": x}[changed])
    if not is_kept:
        forget()
    loss.backward()
    assert (b.grad.tolist(), values.grad.tolist()) == ([0.5] * 3, [-0.25] * 3)


def test_nor_does_a_change_to_the_solution_or_to_an_option():
    values, names, solutions = torch.full((3,), 2.0, requires_grad=True), ["jacobi"], []
    x = solve(csr(sp.eye_array(3, format="csr"), values), torch.ones(3), candidates=names, on_solution=solutions.append)
    solutions[0].x[:], names[0] = 7, "lu"
    forget()
    x.sum().backward()
    assert (values.grad.tolist(), solutions[1].preconditioner) == ([-0.25] * 3, "jacobi")


@pytest.mark.parametrize("make", [csr, coo])
def test_the_gradient_passes_through_the_sparse_tensor(make):
    values, seen = torch.full((3,), 2.0, dtype=torch.float64, requires_grad=True), []
    A = make(sp.eye_array(3, format="csr"), values)
    loss = solve(A, torch.ones(3)).sum()
    (of_A,) = torch.autograd.grad(loss, A, retain_graph=True)
    assert (type(of_A), of_A.layout, of_A.to_dense().tolist()) == (torch.Tensor, A.layout, (-np.eye(3) / 4).tolist())
    A.register_hook(lambda gradient: seen.append(type(gradient)) or 4 * gradient)
    loss.backward()
    assert (seen, values.grad.tolist()) == ([torch.Tensor], [-1.0] * 3)


def test_a_csr_tensor_serves_again_after_an_optimisers_step():
    values = torch.full((3,), 2.0, dtype=torch.float64, requires_grad=True)
    A, b = csr(sp.eye_array(3, format="csr"), values), torch.ones(3)
    solve(A, b).sum().backward()
    torch.optim.SGD([values], lr=8).step()
    with torch.no_grad():
        assert solve(A, b).tolist() == [0.25] * 3


@pytest.mark.parametrize("way", WAYS)
def test_a_third_derivative(way):
    values = torch.full((3,), 2.0, dtype=torch.float64, requires_grad=True)
    derivative = WAYS[way](sp.eye_array(3, format="csr"), values, torch.ones(3)) + values**3
    for _ in range(3):
        (derivative,) = torch.autograd.grad(derivative.sum(), values, create_graph=True)
    assert derivative.tolist() == pytest.approx([6 - 6 / 2**4] * 3)


@pytest.mark.parametrize(
    "change", [lambda A: 2 * A, lambda A: A.t(), lambda A: A + A.t(), lambda A: A.to_sparse_csr(), torch.clone]
)
def test_second_derivatives_after_other_sparse_operations(change):
    matrix, b = systems.scattered(4, 1, 0.4, float), noise(4)
    values, found = torch.tensor(matrix.data, requires_grad=True), []
    dense = torch.zeros(4, 4, dtype=b.dtype).index_put(tuple(parts(matrix)[0]), values)
    for x in (solve(change(coo(matrix, values)), b), torch.linalg.solve(change(dense).to_dense(), b)):
        (first,) = torch.autograd.grad(x.square().sum() + values.square().sum(), values, create_graph=True)
        found += torch.autograd.grad(first.sum(), values)
    torch.testing.assert_close(*found)


def test_a_second_derivative_that_would_be_lost_is_refused():
    class Once(torch.autograd.Function):
        forward = staticmethod(lambda ctx, dense: dense.to_sparse())
        backward = staticmethod(lambda ctx, gradient: gradient.detach().to_dense())

    dense = torch.eye(3, requires_grad=True)
    with pytest.raises(precondor.InputError, match="pass them as values="):
        torch.autograd.grad(solve(Once.apply(dense), torch.ones(3)).sum(), dense, create_graph=True)


def dense_solve(matrix):
    indices = tuple(parts(matrix)[0])
    return lambda values, b: torch.linalg.solve(values.new_zeros(matrix.shape).index_put(indices, values), b)


def batch_of(matrix, *shape):
    values = torch.tensor(matrix.data)
    return values * (1 + 0.05 * noise(*shape, matrix.nnz, dtype=values.dtype))


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize(("batch", "sides"), [((3,), (3, 5)), ((3,), (5,)), ((3,), (3, 5, 2)), ((2, 1), (2, 1, 5))])
def test_a_batch_of_values(batch, sides, kind):
    matrix = systems.scattered(5, 1, 0.4, kind)
    values = batch_of(matrix, *batch).requires_grad_()
    b, pattern = noise(*sides, dtype=values.dtype).requires_grad_(), coo(matrix)
    x, first = solve(pattern, b, values=values), (0,) * len(batch)
    torch.testing.assert_close(x[first], dense_solve(matrix)(values[first], b if b.ndim == 1 else b[first]))
    function = lambda values, b: solve(pattern, b, values=values)  # noqa: E731
    assert gradcheck(function, (values, b), check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, (values, b), fast_mode=True)


def loss_of(function):
    return lambda values, b: function(values, b).abs().square().sum()


TRANSFORMS = {
    "grad": lambda f, v, b: func.grad(loss_of(f), (0, 1))(v[0], b[0]),
    "jvp": lambda f, v, b: func.jvp(f, (v[0], b[0]), (v[1], b[1])),
    "jacrev": lambda f, v, b: func.jacrev(f, (0, 1))(v[0], b[0]),
    "jacfwd": lambda f, v, b: func.jacfwd(f, (0, 1))(v[0], b[0]),
    "hessian": lambda f, v, b: func.hessian(loss_of(f))(v[0], b[0]),
    "vmap": lambda f, v, b: func.vmap(f)(v, b),
    "vmap of b": lambda f, v, b: func.vmap(f, (None, 1))(v[0], b.T),
    "vmap of the values": lambda f, v, b: func.vmap(f, (1, None))(v.T, b.T),
    "vmap of vmap": lambda f, v, b: func.vmap(func.vmap(f, (None, 0)), (0, None))(v, b),
    "vmap of vmap, the other way": lambda f, v, b: func.vmap(func.vmap(f, (0, None)), (None, 0))(v, b),
    "vmap of grad": lambda f, v, b: func.vmap(func.grad(loss_of(f), (0, 1)))(v, b),
    "vmap of jacrev": lambda f, v, b: func.vmap(func.jacrev(f))(v, b),
    "grad of vmap": lambda f, v, b: func.grad(loss_of(func.vmap(f)), (0, 1))(v, b),
    "backward through vmap": lambda f, v, b: torch.autograd.grad(func.vmap(f)(v.requires_grad_(), b).sum(), v),
}


@pytest.mark.parametrize("make", [csr, coo])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_the_transforms_of_torch_func(name, make):
    matrix = systems.scattered(5, 1, 0.4)
    pattern, given = make(matrix), (batch_of(matrix, 3), noise(3, 5))
    ours = TRANSFORMS[name](lambda values, b: solve(pattern, b, values=values), *given)
    torch.testing.assert_close(ours, TRANSFORMS[name](dense_solve(matrix), *given))


@pytest.mark.parametrize("make", [csr, coo])
def test_a_constant_matrix_under_transforms_is_set_up_once(make, set_ups):
    A, b = make(matrix := systems.convection(4)), noise(3, 16)
    inverse = torch.tensor(np.linalg.inv(matrix.toarray()))
    torch.testing.assert_close(func.vmap(func.jacrev(lambda b: solve(A, b)))(b), inverse.expand(3, 16, 16))
    assert len(set_ups) == 1


def test_an_unsolved_system_is_never_a_plausible_x():
    matrix, b = systems.poisson(4), noise(3, 16)
    values = batch_of(matrix, 3)
    values[1] = torch.tensor(systems.neumann(4).data)
    with pytest.raises(precondor.SolveError, match="System 1"):
        solve(csr(matrix), b, values=values)
    x = solve(csr(matrix), b, values=values.requires_grad_(), raise_on_failure=False)
    x.sum().backward()
    for each in (x, values.grad):
        assert each[1].isnan().all() and each[::2].isfinite().all()
    assert solve(csr(matrix), b[0], preconditioner="none", max_iterations=1, raise_on_failure=False).isnan().all()


def test_the_factors_of_a_symmetric_batch_serve_the_backward_pass_and_no_later_values():
    matrix, b = systems.poisson(4), noise(9, 16)
    values, pattern = torch.outer(torch.arange(1.0, 10), torch.tensor(matrix.data)).requires_grad_(), coo(matrix)
    for _ in range(2):
        ways = (lambda v, b: solve(pattern, b, values=v), func.vmap(dense_solve(matrix)))
        torch.testing.assert_close(*(torch.autograd.grad(loss_of(way)(values, b), values) for way in ways))
        doubled(values)
