"""Exported networks, gradients and training steps, against PyTorch."""

import copy
import runpy

import pytest
import torch
import torch.nn.functional as F
from compare_onnx import BATCH, agrees, arguments, dynamic_dims, function_for
from networks import NETWORKS
from packages.commands import ROOT
from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from workloads import WORKLOADS

import plait.torch as func
from plait import Symbol

from .runtime import Model

ROWS = ({0: "n"},)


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


def test_the_example_of_a_neural_potential(path):
    example = runpy.run_path(str(ROOT / "examples" / "potential.py"))
    potential = example["Potential"]()
    example["export"](potential, path)
    for atoms in 1, 2, 11:
        positions, species = torch.randn(atoms, 3, requires_grad=True), torch.randint(3, (atoms,))
        energy = potential(positions, species)
        assert_close(Model(path)(positions, species), (energy, -torch.autograd.grad(energy, positions)[0]))
