"""`to_fx`, and tensors that are not on the CPU. PyTorch's lazy device stands in for a GPU."""

import copy
import dataclasses

import libraries
import numpy as np
import pytest
import torch
import torch._lazy.ts_backend
from torch import fx, nn
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only
from workloads import WORKLOADS

import plait
import plait.torch as func
from plait.torch import _devices

F = torch.nn.functional


def built(name, library):
    lib = libraries.load(library)
    function, args = WORKLOADS[name](lib, np.random.default_rng(0), 0.001 if name != "dpsgd_mlp" else 0.03)
    return function, lib.tree_map(lib.constant, tuple(args))


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_in_aten_operators(name):
    function, args = built(name, "plait")
    module = func.to_fx(function, *args)
    calls = {node.target for node in module.graph.nodes if node.op == "call_function"}
    assert all(call.__name__ == "getitem" or call.namespace == "aten" for call in calls)
    expected = tree_leaves(built(name, "torch.func")[0](*args))
    # A bias before a batch norm has a derivative that is zero but for rounding.
    floor = 0.01 * max(leaf.norm() for leaf in expected)
    for got, want in zip(tree_leaves(module(*args)), expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert (got - want).norm() <= (1e-4 if want.dtype is torch.float32 else 1e-10) * (want.norm() + floor)


def test_the_algebra_reaches_the_graph():
    function, args = built("dpsgd_mlp", "plait")
    module = func.to_fx(function, *args)
    fx.passes.shape_prop.ShapeProp(module).propagate(*args)
    sizes = [node.meta["tensor_meta"].shape.numel() for node in module.graph.nodes if node.op == "call_function"]
    assert max(sizes) == args[0][0][0].numel()  # No weight's gradient is held for each example.


def written(x, index, values):
    x = x.clone()
    x[index] = values
    x[1:, ::2] = x[:-1, ::2].flip(0, 1) * 2
    return x


def spd(x):
    return x @ x.mH + torch.eye(4)


INDEX = torch.tensor([2, 0, 2])
PRIMITIVES = {
    "math": lambda x: [x.sigmoid(), x.erfc(), x.expm1(), x.atan2(x.T), x.round(), x.copysign(-x.T), x.abs() ** x],
    "integers": lambda x: [(n := (9 * x).int()) // 2, n % -3, n << 2, n @ n, n.cumsum(0), (n > 0).cumsum(1), n.sum()],
    "movement": lambda x: [x.diagonal(), x.diag_embed(dim1=0, dim2=2), x.flip(1)[1:, ::2], x.unfold(1, 2, 2), x.tril()],
    "writes": lambda x: written(x, INDEX[:2], x[:2] * 3),
    "scatters": lambda x: [x.scatter_reduce(0, INDEX.expand(4, 3).T, x[1:], way) for way in ("sum", "prod", "amax")],
    "orders": lambda x: [
        x.sort(1, descending=True)[0],
        x.topk(2)[0],
        x.cummax(0)[0],
        x.cumprod(1),
        x.prod(),
        x.amin(0),
    ],
    "windows": lambda x: [F.conv2d(x[None], x[None, None, :2, :2], dilation=2), F.max_pool2d(x[None], 3, 1, 1)],
    "empty": lambda x: [x[:0].sum(0), x[:0].T @ x[:0], x[INDEX[:0]]],
    "fft": lambda x: [torch.fft.irfft(torch.fft.rfft(x) ** 2), torch.fft.ifft(torch.fft.fft(x) * x).imag],
    "solves": lambda x: [x.inverse(), x.det(), torch.linalg.solve(x + 1j, x.T + 0j).abs()],
    "triangles": lambda x: [torch.linalg.solve_triangular(x, x, upper=True), torch.linalg.cholesky(spd(x))],
    "spectra": lambda x: [torch.linalg.eigh(spd(x))[1] ** 2, x.svd()[1], torch.linalg.eigvals(x).abs().sum()],
    "functions": lambda x: [torch.linalg.qr(x)[0] ** 2, x.matrix_exp(), *torch.linalg.lu(x)],
}


@pytest.mark.parametrize("name", PRIMITIVES)
def test_values_and_gradients_equal_autograd(name):
    def total(x):
        return sum((y.double().sin().sum() for y in tree_leaves(PRIMITIVES[name](x))), x.sum())

    xs = torch.randn(2, 4, 4)
    gradients, values = func.to_fx(func.vmap(func.grad_and_value(total)), torch.empty_like(xs))(xs)
    expected = torch.stack([total(x) for x in xs.requires_grad_()])
    assert_close(values, expected)
    assert_close(gradients, torch.autograd.grad(expected.sum(), xs)[0])


def test_the_last_write_to_an_element_wins():
    args = torch.zeros(3), INDEX, torch.tensor([1.0, 2, 3])
    assert func.to_fx(lambda x, index, values: x.index_put((index,), values), *args)(*args).tolist() == [2, 0, 3]


def test_branches_and_loops():
    def function(x):
        halved = func.while_loop(lambda x: x.sum() > 1, lambda x: (x / 2,), (x.abs(),))[0]
        last, sums = func.scan(lambda total, y: (total + y, total), x[0], x, reverse=True)
        return func.cond(x[0] > 0, torch.sin, torch.cos, (x,)), halved, last, sums

    module = func.to_fx(function, torch.ones(5))
    for x in torch.arange(1.0, 6), -torch.arange(1.0, 6):
        assert_close(module(x), function(x))


@pytest.mark.parametrize(
    ("function", "bad", "error", "message"),
    [
        (lambda i: torch.arange(3.0)[i], torch.tensor([0, 7]), plait.IndexError, "7"),
        (lambda n: 5 // n, torch.tensor([1, 0]), plait.errors.ZeroDivisionError, None),
        (lambda a: torch.linalg.cholesky(a.diag()), torch.tensor([1.0, -1]), plait.errors.LinAlgError, "order 2"),
        (lambda a: a.diag().inverse(), torch.tensor([1.0, 0]), plait.errors.LinAlgError, "singular"),
    ],
)
def test_checks_on_data_raise_before_any_write(function, bad, error, message):
    calls = torch.zeros(())
    module = func.to_fx(lambda x: (calls.add_(1), function(x))[1], torch.ones_like(bad))
    module.graph.eliminate_dead_code()
    module.recompile()
    assert_close(copy.deepcopy(module)(torch.ones_like(bad)), function(torch.ones_like(bad)))
    module(torch.ones_like(bad))
    with pytest.raises(error, match=message):
        module(bad)
    assert calls == 1


def test_the_module_keeps_trees_reads_captures_and_draws_afresh():
    layer = nn.Linear(2, 2)
    module = func.to_fx(lambda d, n: {"y": layer(d["x"]) * n, "noise": torch.rand(9), "n": n}, {"x": torch.ones(2)}, 3)
    nn.init.normal_(layer.weight)
    x = torch.randn(2)
    first, second = module({"x": x}, 3), module({"x": x}, 3)
    assert_close(first["y"], 3 * layer(x))
    assert first["n"] == 3 and not first["y"].requires_grad
    assert (first["noise"] != second["noise"]).all() and (first["noise"] - 0.5).abs().max() <= 0.5


def test_a_container_that_fx_cannot_open_is_refused():
    @dataclasses.dataclass
    class Pair:
        x: torch.Tensor

    with pytest.raises(TypeError, match="Pair holds tensors"):
        func.to_fx(lambda pair: pair.x, Pair(torch.ones(2)))


@pytest.fixture(scope="session")
def device():
    torch._lazy.ts_backend.init()
    return torch.device("lazy:0")


@pytest.fixture
def compiled_modules(monkeypatch):
    """The modules that would have gone to Inductor, which has no back end for the lazy device."""
    modules = []
    monkeypatch.setattr(_devices, "with_inductor", lambda module: modules.append(module) or module)
    _devices._module.cache_clear()
    return modules


def on_cpu(tree, device):
    assert all(leaf.device == device for leaf in tree_leaves(tree))
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, tree)


def test_per_example_gradients_on_a_device(device, finish, compiled_modules):
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    moved = copy.deepcopy(model).to(device)

    def loss(params, x, y):
        return F.cross_entropy(func.functional_call(moved, params, x + torch.ones(3, device=device)), y)

    per_example = finish(func.vmap(func.grad(loss), (None, 0, 0)))
    params = {name: each.detach() for name, each in moved.named_parameters()}
    for count in 5, 5, 2:
        xs, ys = torch.randn(count, 3), torch.randint(2, (count,))
        got = on_cpu(per_example(params, xs.to(device), ys.to(device)), device)
        for i in range(count):
            expected = torch.autograd.grad(F.cross_entropy(model(xs[i] + 1), ys[i]), list(model.parameters()))
            assert_close([each[i] for each in got.values()], list(expected))
    assert len(compiled_modules) == (2 if finish is func.compile else 0)
    with pytest.raises(plait.IndexError):
        per_example(params, xs.to(device), (ys + 2).to(device))


def test_autograd_and_running_statistics_on_a_device(device, finish, compiled_modules):
    model, xs = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh()), torch.randn(6, 3, requires_grad=True)
    moved = copy.deepcopy(model).to(device)
    penalty = finish(func.grad(lambda x: moved(x).sum()))
    for _ in range(2):
        torch.autograd.grad(model(xs).sum(), xs, create_graph=True)[0].square().sum().backward()
        penalty(xs.detach().to(device)).square().sum().backward()
    assert_close(on_cpu(moved[0].weight.grad, device), model[0].weight.grad)
    assert_close(on_cpu(list(moved.buffers()), device), list(model.buffers()))


def test_one_compiled_function_serves_the_cpu_and_a_device(device, compiled_modules):
    cosine, x = func.compile(func.grad(lambda x: x.sin().sum())), torch.randn(3)
    for where in torch.device("cpu"), device, torch.device("cpu"):
        assert_close(on_cpu(cosine(x.to(where)), where), x.cos())


def test_linear_maps_and_to_fx_on_a_device(device):
    x, v = torch.randn(2, 3)
    assert_close(on_cpu(func.vjp(torch.sin, x.to(device))[1](v.to(device))[0], device), x.cos() * v)
    assert_close(on_cpu(func.to_fx(lambda y: y * v, x.to(device))(x.to(device)), device), x * v)


def test_what_a_device_cannot_do_raises(device):
    x = torch.ones(2).to(device)
    with pytest.raises(plait.TraceError, match="another device"):
        func.grad(lambda x: x.sum() * x[0].item())(x)
    with pytest.raises(NotImplementedError, match="shares its memory"):
        func.compile(lambda a, b: a.add_(1) + b)(x, x)


@pytest.mark.parametrize("size", [1, 2, 7, 90])
def test_any_row_swaps_are_followed_without_a_loop(size):
    f = lambda lu, pivots: torch.lu_unpack(lu, pivots)[0]
    chains = [torch.arange(1, size + 1).roll(shift) for shift in (0, 1, -1)]
    pivots = torch.stack([*chains, torch.full((size,), size), *torch.randint(1, size + 1, (6, size))]).int()
    lu = torch.zeros(len(pivots), size, size)
    assert_close(func.to_fx(f, lu, pivots)(lu, pivots), f(lu, pivots))


def test_a_long_shuffle_is_a_permutation():
    x = torch.arange(50_000.0)
    shuffled = func.to_fx(lambda x: x[torch.randperm(len(x))], x)(x)
    assert not torch.equal(shuffled, x)
    assert torch.equal(shuffled.sort().values, x)
