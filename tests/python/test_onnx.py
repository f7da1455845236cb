"""`export_onnx`, against ONNX Runtime and PyTorch."""

import copy
import math
import resource
import runpy
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from compare_onnx import BATCH, agrees, arguments, dynamic_dims, function_for
from networks import NETWORKS
from onnx_runtime import Model
from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from workloads import WORKLOADS

import plait
import plait.torch as func
from plait import Symbol

ROWS = ({0: "n"},)


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "model.onnx"


@pytest.fixture
def export(path):
    def exported(f, args, dynamic_shapes=None, **options):
        func.export_onnx(f, args, path, dynamic_shapes, **options)
        return Model(path)

    return exported


def dims(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads(name, export):
    model = export(function_for(name, "plait.torch"), arguments(name, 4), dynamic_dims(name, BATCH))
    for size in 2, 7:
        args = arguments(name, size)
        assert agrees(model(*tree_leaves(args)), tree_leaves(function_for(name, "torch.func")(*args)))


@pytest.mark.parametrize("name", NETWORKS)
def test_networks_run_and_train_at_any_size(name, export):
    network = NETWORKS[name](16)
    module, inputs = network.module.eval(), network.draw(1, 3)
    shortest = 2 if name == "bert" else 1  # Its attention branches on a length of 1.
    sizes = dict(enumerate([Symbol("batch", min=1), Symbol("length", shortest, 512)][: network.varying]))
    params = {name: each.detach().clone() for name, each in module.named_parameters()}
    loss = lambda y: (y * torch.arange(y.shape[-1])).sin().mean()

    def step(params, *inputs):
        grads = func.grad(lambda params: loss(func.functional_call(module, params, inputs)))(params)
        for name, each in params.items():
            each.sub_(grads[name], alpha=0.01)
        return grads

    forward = export(module, inputs, sizes)
    training = export(step, (params, *inputs), (None, *[sizes] * len(inputs)))
    for inputs in network.draw(3, shortest), network.draw(2, 7):
        assert_close(forward(*inputs)[0], module(*inputs))
        grads = torch.autograd.grad(loss(module(*inputs)), list(module.parameters()))
        updated = (each - 0.01 * grad for each, grad in zip(params.values(), grads, strict=True))
        assert_close(training(*params.values(), *inputs), (*grads, *updated), rtol=1e-3, atol=1e-4)
    wanted = {"mlp": {"Relu"}, "resnet": {"Conv", "MaxPool"}, "lstm": {"LSTM"}}.get(name, set())
    assert wanted <= forward.operators


@pytest.mark.parametrize(
    "settings",
    [{"padding": 1}, {"stride": (2, 3), "groups": 2}, {"stride": 2, "dilation": (3, 2), "padding": (1, 2)}],
    ids=str,
)
def test_convolutions_and_their_gradients_in_float32(settings, export):
    def f(x, w, library=func):
        y, pull = library.vjp(lambda x, w: (F.conv2d(x, w, **settings), F.avg_pool2d(x, 3, 2, 1)), x, w)
        return *y, *pull(y)

    w = torch.randn(6, 4 // settings.get("groups", 1), 3, 2)
    model = export(f, (torch.randn(2, 4, 9, 9), w), ({0: "n", 2: Symbol("h", min=7), 3: Symbol("w", min=7)}, None))
    assert {"Conv", "ConvTranspose"} <= model.operators
    for shape in (3, 4, 7, 12), (1, 4, 10, 8), (0, 4, 8, 8):
        x = torch.randn(shape)
        assert_close(model(x, w), f(x, w, torch.func), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("activation", [F.relu, F.relu6, torch.neg])
def test_a_maximum_of_windows_keeps_nan_and_infinities(activation, export):
    w, x = torch.ones(16, 1, 1, 1), torch.randn(2, 1, 8, 8)
    x[0, 0, 3, 2], x[0, 0, 6, 6], x[1, 0, :4] = torch.nan, -torch.inf, torch.inf
    f = lambda x: F.max_pool2d(activation(F.conv2d(x, w)), 3, 2, 1)
    assert_close(export(f, (x,), ROWS)(x)[0], f(x), equal_nan=True)


@pytest.mark.parametrize("dynamic_shapes", [None, {0: "n"}])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_a_choice_keeps_the_sign_of_zero(dtype, dynamic_shapes, export):
    def f(c, x):
        operands = [(x, -x), (x, 2), (2, x), (-0.0, x), (x, -0.0)]
        return tuple(1 / torch.where(each, a, b) for a, b in operands for each in (c, c[:, :1]))

    c, x = torch.tensor([[True, False], [False, True]] * 2), torch.tensor([[-0.0] * 2] * 2 + [[0.0] * 2] * 2).to(dtype)
    assert_close(export(f, (c, x), dynamic_shapes)(c, x), f(c, x))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_in_both_directions(kind, export):
    module = kind(3, 4, 2, bidirectional=True)
    model = export(module, (torch.randn(2, 1, 3),), ({0: Symbol("length", min=1), 1: "batch"},))
    assert ("Scan" in model.operators) == (kind is nn.GRU)
    spoilt = torch.randn(3, 2, 3).index_put_((torch.tensor(1), torch.tensor(0)), torch.tensor(torch.nan))
    for x in torch.randn(5, 3, 3), torch.randn(1, 0, 3), spoilt:
        assert_close(model(x), tuple(tree_leaves(module(x))), equal_nan=True)


def test_a_large_batch_of_small_things(export):
    """Here the batch becomes the innermost axis, and the factorizations are unrolled."""

    def f(a, x):
        rows = torch.stack([x[[2, 0, 2]] * x[1], torch.linalg.solve(a @ a.T + torch.eye(3), x)], 1)
        return torch.where(x[0] > 0, rows, -rows.flip(1)).square().amax(1).sum(), rows.T.reshape(3, 2)

    draw = lambda n: (torch.randn(n, 3, 3).double(), torch.randn(n, 3).double())
    ours, theirs = (library.vmap(library.grad(f, (0, 1), has_aux=True)) for library in (func, torch.func))
    model = export(ours, draw(300), {0: "n"})
    for args in draw(1), draw(400):
        assert_close(model(*args), tuple(tree_leaves(theirs(*args))))


def test_halves_need_no_bound_on_the_size(export):
    f = lambda x: (*x.chunk(2), x[x.shape[0] // 2 :], x.view(x.shape[0], -1))
    x = torch.randn(7, 2)
    assert_close(export(f, (x[:4],), ({0: Symbol("n", min=2)},))(x), f(x))


def test_sizes_that_follow_from_a_symbol(export):
    def f(pairs, edges):
        line = (pairs.view(-1, 2).sum(1) + edges.diff()).view(1, 1, -1)
        scaled = F.interpolate(line, scale_factor=1.3 + 1 / line.shape[2], mode="linear")
        return scaled, F.interpolate(line, scale_factor=1.1, mode="linear"), edges[: math.ceil(edges.shape[0] / 3)]

    n = torch.export.Dim("n", min=1)
    model = export(f, (torch.ones(6), torch.ones(4)), ({0: 2 * n}, {0: n + 1}))
    assert [dims(each) for each in model.graph.input] == [["2*n"], ["n+1"]]
    for size in 1, 7, 30:
        args = torch.randn(2 * size), torch.randn(size + 1)
        assert_close(model(*args), f(*args))


def test_hinted_dimensions_become_what_the_function_needs(export):
    f = lambda x, y, w: (x + y).view(x.shape[0], -1) @ w * len(w)
    auto, dynamic = torch.export.Dim.AUTO, torch.export.Dim.DYNAMIC
    args = torch.ones(4, 3), torch.ones(4, 3), torch.ones(3, 2)
    model = export(f, args, ({0: dynamic, 1: auto}, {0: dynamic, 1: auto}, {0: auto}))
    assert [dims(each) for each in model.graph.input] == [["input0_dim0", 3], ["input0_dim0", 3], [3, 2]]
    x = torch.randn(7, 3)
    assert_close(model(x, x, args[2])[0], f(x, x, args[2]))
    with pytest.raises(plait.TraceError, match=r"only if .*3"):
        export(f, args, (None, None, {0: dynamic}))


def test_a_convolutional_network_trains(export):
    net = nn.Sequential(
        *(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(
            nn.Conv2d(4, 6, 3, stride=2, groups=2),
            nn.BatchNorm2d(6, momentum=0.3),
            nn.Tanh(),
            nn.Flatten(),
            nn.Linear(6, 3),
        ),
    )

    def step(params, buffers, x, y):
        grads = func.grad(lambda p: F.cross_entropy(func.functional_call(net, (p, buffers), x), y))(params)
        return {name: params[name] - 0.1 * grads[name] for name in params}

    state = copy.deepcopy((dict(net.named_parameters()), dict(net.named_buffers())))
    draw = lambda n: (torch.randn(n, 2, 8, 8), torch.randint(3, (n,)))
    batch = {0: Symbol("batch", min=2)}
    model = export(step, (*state, *draw(4)), (None, None, batch, batch))
    assert "Conv" in model.operators

    params, buffers = state
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for n in range(5, 15):
        x, y = draw(n)
        results = dict(zip(model.outputs, model(*params.values(), *buffers.values(), x, y), strict=True))
        params = {name: results[f"output.{name}"] for name in params}
        buffers = {name: results[f"new_buffers.{name}"] for name in buffers}
        optimizer.zero_grad()
        F.cross_entropy(net(x), y).backward()
        optimizer.step()
    assert_close(params | buffers, net.state_dict(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("training", [False, True])
def test_a_module_brings_its_state(training, export):
    net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).train(training)
    before = copy.deepcopy(net.state_dict())
    model = export(net, (torch.randn(5, 3),), ({0: Symbol("n", min=2)},))
    assert_close(net.state_dict(), before)
    assert {"0.weight", "1.bias", "1.running_var"} <= {each.name for each in model.graph.initializer}

    x = torch.randn(7, 3)
    results = dict(zip(model.outputs, model(x), strict=True))
    expected = {"output": net(x)} | {f"new_{name}": each for name, each in net.named_buffers() if training}
    assert_close(results, expected)
    if training:
        again = model(x, *(results[f"new_{name}"] for name in model.inputs[1:]))
        assert_close(again, (net(x), *(net.get_buffer(name) for name in model.inputs[1:])))


@pytest.mark.parametrize(
    "f",
    [
        lambda x, w, mean, var: torch.ops.aten._native_batch_norm_legit(x, w, None, mean, var, True, 0.2, 1e-3),
        lambda x, w, mean, var: torch.ops.aten._native_batch_norm_legit.no_stats(x, w, w, True, 0.2, 1e-3),
        lambda x, w, mean, var: torch.ops.aten._native_batch_norm_legit_functional(x, w, w, mean, var, True, 0.2, 1e-3),
        lambda x, w, mean, var: torch.ops.aten._native_batch_norm_legit_no_training(x, w, w, mean, var, 0.2, 1e-3),
    ],
)
def test_atens_batch_norms(f, export):
    args = (torch.randn(4, 3, 2), *torch.rand(3, 3).unbind())
    args = tuple(x.clone() for x in args)
    model = export(f, args)
    results = model(*args)
    expected = f(*args)
    assert_close(results, (*expected, *args[2:])[: len(results)])
    assert len(results) == len(expected) + 2 * ("new_mean" in model.outputs)


def test_conversions_and_copies(export):
    def f(x, out):
        out[1:].copy_(x[:-1] * 50)
        return x.half().float(), x.bfloat16().double(), (x * 200).to(torch.int16).to(torch.uint8), x.bool(), x.half()

    x, out = torch.randn(9), torch.zeros(9, dtype=torch.int32)
    assert_close(export(f, (x, out))(x, out), (*f(x, out), out), rtol=0, atol=0)


@dataclass
class Point:
    x: torch.Tensor
    y: torch.Tensor


def test_names_and_dimensions(export):
    odd = '{0} %s\n"é"/Add'
    f = lambda tree, scale, Add: {"sum": torch.cat([tree[odd][0].x, Add]) * scale, "same": [Add, Add]}
    tree = OrderedDict({odd: [Point(torch.ones(2), torch.ones(()))]})
    model = export(f, (tree, 2, torch.ones(3)), {"Add": {0: odd}})
    assert model.inputs == [f"tree.{odd}.0.x", f"tree.{odd}.0.y", "Add"]
    assert model.outputs == ["output.sum", "output.same.0", "output.same.1"]
    assert [dims(each) for each in model.graph.output] == [[f"{odd}+2"], [odd], [odd]]
    assert model(torch.ones(2), torch.ones(()), torch.zeros(1))[0].tolist() == [2, 2, 0]

    model = export(torch.add, (torch.ones(1), torch.ones(1)), input_names=["a", "a"], output_names=["a"])
    assert (model.inputs, model.outputs) == (["a", "a_1"], ["a_2"])


def test_plaits_own_tensors_and_meta_tensors(path):
    weight = np.arange(6.0).reshape(2, 3).T
    plait.export_onnx(
        lambda x, count: (x @ weight, count.add_(1))[0], (plait.meta(("n", 3), plait.float64), plait.meta(())), path
    )
    x = torch.randn(4, 3, dtype=torch.float64)
    assert_close(Model(path)(x, torch.tensor(1.0)), (x @ torch.from_numpy(weight), torch.tensor(2.0)))


def test_control_flow(export):
    def f(x, library=func):
        halved = func.while_loop(lambda y: y.norm() > 0.1, lambda y: (y / 2,), (x,))[0]
        total, sums = func.scan(lambda c, row: (c.sin() + row, c), torch.zeros(2), x, reverse=True)
        return func.cond(x.sum() > 0, lambda: total.exp(), lambda: total - x.shape[0]), sums, halved

    model = export(f, (torch.randn(3, 2),), ROWS)
    assert {"If", "Loop"} <= model.operators
    assert "Scan" in export(f, (torch.randn(3, 2),), ({0: Symbol("n", min=1)},)).operators
    for x in torch.ones(5, 2), -torch.ones(1, 2), torch.ones(0, 2):
        total, sums, halved = torch.zeros(2), torch.empty_like(x), x
        for i in reversed(range(len(x))):
            total, sums[i] = total.sin() + x[i], total
        while halved.norm() > 0.1:
            halved = halved / 2
        assert_close(model(x), (total.exp() if x.sum() > 0 else total - len(x), sums, halved))


def test_random_numbers_follow_their_key(export):
    model = export(lambda x: F.dropout(x, 0.25), (torch.ones(5),), ROWS)
    assert model.inputs == ["x", "random_key"]
    first, same, other = (model(torch.ones(20_000), torch.tensor(key))[0] > 0 for key in (1, 1, -2))
    assert first.equal(same)
    assert abs(first.float().mean() - 0.75) < 0.02
    assert abs((first & other).float().mean() - 0.75**2) < 0.02


FUNCTIONS = "expm1 log1p tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid erf erfc sign"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_functions_keep_their_precision(name, dtype, export):
    magnitudes = torch.cat(
        [torch.logspace(-30, 30, 600), torch.linspace(0, 6, 601), torch.tensor([torch.inf, torch.nan])]
    )
    x = torch.cat([magnitudes, -magnitudes]).to(dtype)
    f = getattr(torch, name)
    got, want = export(f, (x,))(x)[0], f(x)
    # What rounding the argument would do. ONNX Runtime's sine and cosine are no closer than that at their zeros.
    shift = (x * torch.func.vmap(torch.func.grad(f))(x)).abs().nan_to_num(0, 0)
    bound = torch.finfo(dtype).eps * (8 * want.abs() + shift) + torch.finfo(dtype).tiny
    assert (((got - want).abs() <= bound) & want.isfinite() | got.isclose(want, 0, 0, equal_nan=True)).all()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x.amax(1), x.amin(0), x.sort(descending=True), x.sort(stable=True), x.cummax(1).values),
        lambda x: (torch.atan2(x, x.T), torch.copysign(x, x.T), torch.maximum(x, x.T), x.clamp(0, 1)),
    ],
)
def test_special_values(f, export):
    x = torch.tensor(
        [[1, torch.nan, torch.inf, 2], [-torch.inf, 0, 3, -0.0], [torch.inf, -1, 5, 4], [0, -0.0, 7, 6]]
    ).double()
    assert_close(export(f, (x,))(x), tuple(tree_leaves(f(x))), equal_nan=True)


def test_integers_keep_all_their_bits(export):
    f = lambda x: (
        x.sum(),
        x.amax(),
        x.amin(),
        x.cumsum(0),
        x @ x,
        x // 3,
        x % 7,
        x**3,
        x >> 2,
        x.maximum(x - 1),
        x.prod(),
    )
    x = torch.tensor([2**62 + 1, -(2**55) - 3, 2**33 + 1, 2**31 + 5, 3] * 3)
    assert_close(export(f, (x,))(x), f(x))


def test_a_scaled_product_stays_in_float64(export):
    f = lambda x: (x * 0.1) @ x.T / 3
    x = torch.randn(4, 4, dtype=torch.float64)
    assert_close(export(f, (x,))(x)[0], f(x), rtol=1e-14, atol=1e-15)


def test_a_constant_close_to_neutral_still_counts(export):
    close = torch.tensor(1 + 1e-9, dtype=torch.float64)
    f = lambda x: tuple(y.sin() for y in (x * (1 + 1e-9), x / (1 - 1e-9), close * x, x + 1e-60, x - 1e-60, 1e-60 - x))
    x = torch.tensor([0, 1e-60, 0.5], dtype=torch.float64)
    assert_close(export(f, (x,))(x), f(x), rtol=1e-15, atol=0)


def test_factorizations_of_any_size(export):
    def f(a):
        u, s, vh = torch.linalg.svd(a[:, :3], full_matrices=False)
        spd = a @ a.T
        return (
            *torch.linalg.qr(a),
            s,
            u * s @ vh,
            a.inverse(),
            torch.linalg.eigvalsh(spd),
            torch.linalg.cholesky(spd),
            a.matrix_exp(),
        )

    model = export(f, (torch.randn(4, 4).double(),), ({0: Symbol("n", min=3), 1: Symbol("n", min=3)},))
    for n in 3, 40:
        a = torch.randn(n, n, dtype=torch.float64)
        assert_close(model(a), f(a))


def test_checks_on_data_are_dropped(export):
    x = torch.arange(3.0)
    assert export(lambda x, i: x[i], (x, torch.tensor([0])))(x, torch.tensor([9]))[0].tolist() == [2]


def test_a_guard_has_to_follow_from_the_ranges(export, path):
    f = lambda x: x * 2 if x.shape[0] * x.shape[0] % 7 != 3 and x.shape[0] > 2 else x
    with pytest.raises(plait.TraceError, match="only if 2 < n"):
        export(f, (torch.ones(4),), ({0: Symbol("n", max=100)},))
    assert not path.exists()
    assert export(f, (torch.ones(4),), ({0: Symbol("n", 3, 100)},))(torch.ones(3))[0].tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: plait.fft.rfft(x).abs(), "fourier_transform gives complex"),
        (lambda x: plait.linalg.eigvals(x).real, "eig gives complex"),
        (lambda x: plait.host_callback(np.sin, x, x), "host_call"),
        (lambda x: None, "neither returns nor writes"),
    ],
)
def test_a_refusal_leaves_the_folder_as_it_was(f, message, path):
    path.write_text("before")
    with pytest.raises(plait.Error, match=message):
        plait.export_onnx(f, (plait.eye(2),), path)
    assert [(each, each.read_text()) for each in path.parent.iterdir()] == [(path, "before")]


def test_bad_arguments(path):
    x = plait.ones(2)
    with pytest.raises(plait.TypeError, match="args to be a tuple"):
        plait.export_onnx(plait.sin, x, path)
    with pytest.raises(plait.ValueError, match="2 names for 1 inputs"):
        plait.export_onnx(plait.sin, (x,), path, input_names=["a", "b"])
    with pytest.raises(OSError, match=r"model.onnx.*No such file"):
        plait.export_onnx(plait.sin, (x,), path / "model.onnx")
    path.mkdir()
    with pytest.raises(OSError, match="Is a directory"):
        plait.export_onnx(plait.sin, (x,), path, external_data=True)
    assert list(path.parent.iterdir()) == [path]


def test_external_data(export, path):
    net, x = nn.Sequential(nn.Linear(30, 50), nn.Linear(50, 20)), torch.randn(2, 30)
    model = export(net, (x,), external_data=True)
    external = [each.name for each in model.graph.initializer if each.data_location == onnx.TensorProto.EXTERNAL]
    assert external == ["0.weight", "1.weight"]
    assert sorted(each.name for each in path.parent.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert_close(model(x)[0], net(x))


def test_weights_beyond_two_gigabytes_go_beside_the_model(path):
    table = np.zeros((2**19 + 8, 1024), np.float32)
    table[-1] = 5
    try:
        plait.export_onnx(lambda rows: plait.embedding(rows, table).sum(1), (plait.tensor([0, 1]),), path)
        assert path.stat().st_size < 2000 < 2**31 < path.with_suffix(".onnx.data").stat().st_size
        assert Model(path)(torch.tensor([3, len(table) - 1]))[0].tolist() == [0, 5 * 1024]
    finally:
        path.with_suffix(".onnx.data").unlink(missing_ok=True)


def test_a_failed_write_keeps_the_earlier_model(export, path):
    net, x = nn.Linear(100, 100), torch.randn(2, 100)
    export(net, (x,), external_data=True)
    before = {each: each.read_bytes() for each in path.parent.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        for external_data in False, True:
            with pytest.raises(OSError, match=r"cannot write .*too large"):
                export(nn.Linear(100, 100), (x,), external_data=external_data)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == before


def test_the_example_of_a_neural_potential(path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "potential.py"))
    potential = example["Potential"]()
    example["export"](potential, path)
    for atoms in 1, 2, 11:
        positions, species = torch.randn(atoms, 3, requires_grad=True), torch.randint(3, (atoms,))
        energy = potential(positions, species)
        assert_close(Model(path)(positions, species), (energy, -torch.autograd.grad(energy, positions)[0]))
