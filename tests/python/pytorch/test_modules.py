"""Modules under the transforms, and under `compile` as they change."""

import copy
import pickle

import pytest
import torch
from torch import nn

import plait
import plait.torch as func

from .oracles import close, detached_parameters, jacobian, loop, network, parameter_gradients


def test_an_ensemble_equals_its_members():
    models, x = [network() for _ in range(3)], torch.randn(2, 3)
    state = func.stack_module_state(models)
    assert all(stacked.is_leaf and stacked.requires_grad for stacked in state[0].values())
    base = copy.deepcopy(models[0]).to("meta")
    close(func.vmap(lambda s: func.functional_call(base, s, x))(state), torch.stack([model(x) for model in models]))
    with pytest.raises(ValueError, match="training mode"):
        func.stack_module_state([network(), network().eval()])


def test_functional_call_follows_ties_and_restores_the_module():
    layer, other, x, new = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False), torch.randn(2), torch.randn(2, 2)
    original = other.weight = layer.weight
    net = nn.Sequential(layer, other, layer)
    close(func.functional_call(net, {"0.weight": new}, x), new @ new @ new @ x)
    close(func.functional_call(net, {"1.weight": new}, x, tie_weights=False), original @ new @ original @ x)
    with pytest.raises(RuntimeError):
        func.functional_call(net, {"0.weight": torch.ones(5, 5)}, x)
    assert layer.weight is original and other.weight is original
    with pytest.raises(RuntimeError, match=r"unexpected.*'scale'"):
        func.functional_call(net, {"0.weight": new, "scale": x}, x, strict=True)
    with pytest.raises(ValueError, match="tied"):
        func.functional_call(net, {"0.weight": new, "1.weight": -new}, x)


def test_batch_norm_updates_its_statistics_once():
    norm, x = nn.BatchNorm1d(2), torch.randn(4, 2)
    twin = copy.deepcopy(norm)
    compiled = func.compile(func.jacrev(norm))
    for transformed in (func.jacrev(norm), compiled, compiled):
        close(transformed(x), jacobian(twin, x))
        close(norm.state_dict(), twin.state_dict())


def test_batch_norm_without_statistics_can_be_mapped():
    net, xs = nn.Sequential(nn.BatchNorm1d(2)), torch.randn(3, 4, 2)
    with pytest.raises(plait.TraceError):
        func.vmap(net)(xs)
    assert func.replace_all_batch_norm_modules_(net) is net
    close(func.vmap(net)(xs), loop(net, xs))


def sgd_step(net):
    net(torch.ones(3)).sum().backward()
    torch.optim.SGD(net.parameters(), lr=0.5).step()


EDITS = {
    "eval": nn.Module.eval,
    "optimizer step": sgd_step,
    "new parameter": lambda net: setattr(net[0], "weight", nn.Parameter(torch.randn(4, 3))),
    "new memory": lambda net: setattr(net[0].weight, "data", torch.randn(4, 3)),
    "new submodule": lambda net: net.__setitem__(1, nn.Sigmoid()),
    "appended submodule": lambda net: net.append(nn.Softplus()),
    "option": lambda net: setattr(net[1], "negative_slope", 0.5),
    "hook": lambda net: net[0].register_forward_hook(lambda module, args, out: -out),
    "patched method": lambda net: setattr(net[1], "forward", torch.sin),
}


@pytest.mark.parametrize("as_argument", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_compile_sees_a_change_to_a_module(edit, as_argument):
    net = nn.Sequential(nn.Linear(3, 4), nn.LeakyReLU(), Shifted())
    xs = torch.randn(5, 3)
    by_argument = func.compile(lambda module, xs: func.vmap(module)(xs))
    f = (lambda xs: by_argument(net, xs)) if as_argument else func.compile(func.vmap(net))
    before = f(xs).detach()
    EDITS[edit](net)
    close(f(xs), net(xs))
    assert not torch.allclose(before, net(xs))


class Shifted(nn.Module):
    def forward(self, x):
        return x + 1 if self.training else x


def test_compile_keeps_a_trace_for_each_mode_and_ignores_updates_in_place():
    net, x, calls = network(), torch.randn(3), []
    f = func.compile(lambda x: calls.append(None) or net(x) * net.training * (1 + torch.is_grad_enabled()))
    for _ in range(2):
        close(f(x), 2 * net(x))
        with torch.no_grad():
            close(f(x), net(x))
        assert net.eval() and f(x).item() == 0
        sgd_step(net.train())
    assert len(calls) == 3


def test_compile_sees_a_new_value_in_a_tensor_that_it_read():
    flag = torch.tensor(1.0)
    f = func.compile(lambda x: x * flag.item() if flag > 0 else -x)
    for value, expected in ((1, 1), (2, 2), (-5, -1)):
        flag.fill_(value)
        assert f(torch.ones(())).item() == expected


def test_a_compiled_optimizer_step_reads_the_present_gradients():
    net = network()
    twin, step = copy.deepcopy(net), func.compile(torch.optim.SGD(net.parameters(), lr=0.5).step)
    for _ in range(3):
        net.zero_grad(), twin.zero_grad()
        net(torch.ones(3)).sum().backward()
        step(), sgd_step(twin)
        close(net.state_dict(), twin.state_dict())


def test_compile_rejects_an_update_that_it_would_make_only_once():
    state = {"total": torch.zeros(())}
    with pytest.raises(plait.TraceError, match="'total'"):
        func.compile(lambda x: state.update(total=state["total"] + x))(torch.ones(()))


def test_compile_with_a_dynamic_batch():
    net, calls = network(), []
    loss = lambda p, x: calls.append(None) or func.functional_call(net, p, x).square().sum()
    f = func.compile(func.vmap(func.grad(loss), (None, 0)), dynamic_shapes=(None, {0: "n"}))
    for xs in (torch.randn(5, 3), torch.randn(2, 3)):
        close(f(detached_parameters(net), xs), loop(lambda x: parameter_gradients(net, net(x).square().sum()), xs))
    assert len(calls) == 1


class Forces(nn.Module):
    def __init__(self):
        super().__init__()
        self.energy, self.compiled = network(), func.compile(self.slopes)

    def slopes(self, xs):
        return func.vmap(func.grad(lambda x: self.energy(x)[0]))(xs)


@func.compile
def doubled(x):
    return 2 * x


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_of_a_module_has_its_own_compiled_method(duplicate):
    original, xs = Forces(), torch.randn(2, 3)
    before, twin = original.compiled(xs), duplicate(original)
    nn.init.normal_(twin.energy[0].weight)
    close((original.compiled(xs), twin.compiled(xs)), (before, twin.slopes(xs)))
    assert duplicate(doubled) is doubled
