"""`compile` after each kind of change to what its function reads."""

import collections
import contextvars
import copy
import dataclasses
import sys
import threading
import types
import weakref

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrize, prune

import plait.torch as func

from .oracles import close, jacobian, network

SCALE = 2.0
SETTINGS = types.SimpleNamespace(table={"powers": [2]})


def helper(x):
    return x * SCALE


@dataclasses.dataclass
class Options:
    shift: float = 1.0

    @property
    def twice(self):
        return 2 * self.shift


class Cached(nn.Module):
    factor = 1.0

    def __init__(self):
        super().__init__()
        self.table, self.chosen, self.low, self.high = None, "low", 1.0, 2.0
        self.weight = nn.Parameter(torch.randn(3))
        self.weight.gain = 1.0
        self.register_buffer("mean", torch.zeros(3))

    def forward(self, x):
        if self.table is None:
            self.table = torch.tensor([1.0, 2.0, 3.0])
        return (x - self.mean) * self.table * self.factor * self.weight * self.weight.gain * getattr(self, self.chosen)


class World:
    """A function that reads one of everything."""

    def __init__(self):
        self.net = nn.Sequential(Cached(), nn.Linear(3, 3), nn.BatchNorm1d(3).eval(), nn.Softplus())
        self.options, self.prior = Options(), torch.distributions.Normal(torch.zeros(3), torch.ones(3))
        self.activation, offset = torch.sin, torch.ones(3)

        def rebind(new):
            nonlocal offset
            offset = new

        def function(x):
            y = self.activation(helper(self.net(x))) + offset + self.options.twice
            return y ** SETTINGS.table["powers"][0] + self.prior.log_prob(x)

        self.function, self.rebind = function, rebind


def load_other_weights(world, patch):
    world.net[1].load_state_dict({name: each + 1 for name, each in world.net[1].state_dict().items()}, assign=True)


EDITS = {
    "closure variable": lambda world, patch: world.rebind(torch.zeros(3)),
    "global of a helper": lambda world, patch: patch.setitem(globals(), "SCALE", 3.0),
    "global function": lambda world, patch: patch.setitem(globals(), "helper", torch.exp),
    "code of a function": lambda world, patch: patch.setattr(helper, "__code__", (lambda x: -x).__code__),
    "nested item": lambda world, patch: patch.setitem(SETTINGS.table, "powers", [3]),
    "field behind a property": lambda world, patch: patch.setattr(world.options, "shift", 2.0),
    "callable": lambda world, patch: patch.setattr(world, "activation", torch.cos),
    "class attribute": lambda world, patch: patch.setattr(Cached, "factor", 2.0),
    "attribute that hides the class's": lambda world, patch: setattr(world.net[0], "factor", 2.0),
    "method": lambda world, patch: patch.setattr(Cached, "forward", lambda self, x: x),
    "cache that the trace filled": lambda world, patch: setattr(world.net[0], "table", torch.ones(3)),
    "attribute named by a string": lambda world, patch: setattr(world.net[0], "low", 5.0),
    "attribute of a tensor": lambda world, patch: setattr(world.net[0].weight, "gain", 2.0),
    "buffer": lambda world, patch: setattr(world.net[0], "mean", torch.ones(3)),
    "buffer in place": lambda world, patch: world.net[2].running_mean.add_(1),
    "mode of one submodule": lambda world, patch: world.net[2].train(),
    "removed bias": lambda world, patch: setattr(world.net[1], "bias", None),
    "removed submodule": lambda world, patch: world.net.pop(3),
    "reordered submodules": lambda world, patch: world.net._modules.update({"1": world.net._modules.pop("1")}),
    "assigned state": load_other_weights,
    "parametrization": lambda world, patch: parametrize.register_parametrization(world.net[1], "weight", nn.Tanh()),
    "pruning": lambda world, patch: prune.l1_unstructured(world.net[1], "weight", 0.5),
    "pre-hook": lambda world, patch: world.net.register_forward_pre_hook(lambda module, args: -args[0]),
    "parameter of a distribution": lambda world, patch: setattr(world.prior, "loc", torch.ones(3)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_compile_sees(edit, monkeypatch):
    world, x = World(), torch.randn(4, 3)
    compiled = func.compile(world.function)
    with torch.no_grad():
        before = compiled(x)
        close([compiled(x), compiled(x)], [world.function(x)] * 2)
        assert compiled.cache_size == 2  # The first trace filled a cache.
        EDITS[edit](world, monkeypatch)
        close(compiled(x), world.function(x))
        assert not torch.allclose(before, world.function(x))


def test_compile_sees_a_hook_on_all_modules():
    net, x = network(), torch.randn(3)
    compiled = func.compile(net)
    compiled(x)
    with nn.modules.module.register_module_forward_hook(lambda module, args, out: 2 * out):
        close(compiled(x), net(x))
    close(compiled(x), net(x))


def test_compile_sees_a_parameter_frozen_thawed_and_converted():
    net, x = network(), torch.randn(3)
    compiled = func.compile(lambda x: net(x.to(net[0].weight.dtype)))
    for change in (lambda: net.requires_grad_(False)), net.requires_grad_, net.float:
        change()
        torch.testing.assert_close(compiled(x), net(x.to(net[0].weight.dtype)))
        assert compiled(x).requires_grad == net[0].weight.requires_grad


def test_compile_sees_each_mode():
    layer, x = nn.Linear(3, 2).float(), torch.randn(3).float()
    f = lambda x: (layer(x), torch.tensor(torch.is_inference_mode_enabled()))
    compiled = func.compile(f)
    modes = torch.enable_grad(), torch.no_grad(), torch.inference_mode(), torch.autocast("cpu")
    for mode in (*modes, torch.autocast("cpu", torch.float16)):
        with mode:
            torch.testing.assert_close(compiled(x), f(x), rtol=2e-2, atol=2e-2)
            assert compiled(x)[0].requires_grad == f(x)[0].requires_grad


def test_compile_sees_which_arguments_are_dual():
    f, (a, b) = func.compile(lambda a, b: 2 * a + 3 * b), torch.randn(2, 3)
    with forward_ad.dual_level():
        f(a, b)
        close(forward_ad.unpack_dual(f(forward_ad.make_dual(a, b), b)).tangent, 2 * b)
        close(forward_ad.unpack_dual(f(a, forward_ad.make_dual(b, a))).tangent, 3 * a)


OPTIMIZERS = [lambda p: torch.optim.SGD(p, 0.5, 0.9), torch.optim.Adam, lambda p: torch.optim.AdamW(p, foreach=True)]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_compiled_optimizer_follows_its_state_and_its_schedule(optimizer):
    net = nn.Linear(2, 1)
    twin = copy.deepcopy(net)
    ours, theirs = optimizer(net.parameters()), optimizer(twin.parameters())
    step = func.compile(ours.step)
    for turn in range(4):
        for module, each in (net, ours), (twin, theirs):
            each.zero_grad(set_to_none=False)
            each.param_groups[0]["lr"] = 0.5 if turn < 3 else 0.1
            module(torch.ones(2)).square().sum().backward()
        step(), theirs.step()
        close(net.state_dict(), twin.state_dict(), rtol=1e-6)


def test_a_cumulative_average_is_not_frozen():
    norm, x = nn.BatchNorm1d(2, momentum=None), torch.randn(4, 2)
    twin, compiled = copy.deepcopy(norm), func.compile(func.jacrev(norm))
    for turn in range(3):
        close(compiled(x + turn), jacobian(twin, x + turn))
        close(norm.state_dict(), twin.state_dict())


def test_a_first_call_that_initialises_is_not_repeated():
    state, mean = types.SimpleNamespace(is_ready=False), torch.zeros(())

    def centred(x):
        if not state.is_ready:
            mean.copy_(x.mean())
            state.is_ready = True
        return x - mean

    compiled = func.compile(centred)
    close([compiled(torch.full((), value)).item() for value in (1.0, 3.0, 4.0)], [0.0, 2.0, 3.0])


class Holder:
    def __pow__(self, x):
        return x * self.gain


def by_a_weak_reference(holder):
    reference = weakref.ref(holder)
    return lambda x: x * reference().gain


def by_a_proxy(holder):
    proxy = weakref.proxy(holder)
    return lambda x: x * proxy.gain


def by_a_wrapper_of_its_dict(holder):
    wrapper = collections.ChainMap(types.MappingProxyType(vars(holder)))
    return lambda x: x * wrapper["gain"]


def by_a_numbered_name(holder):
    return lambda x: x * getattr(holder, f"step{len(x)}")


def by_all_attributes(holder):
    return lambda x: x * max(vars(holder).values())


def by_an_import(holder):
    def function(x):
        import settings_of_a_test

        return x * settings_of_a_test.gain

    return function


@pytest.mark.parametrize(
    ("make", "reader"),
    [
        (Holder, lambda holder: lambda x: holder**x),
        (Holder, by_a_weak_reference),
        (Holder, by_a_proxy),
        (Holder, by_a_wrapper_of_its_dict),
        (Holder, by_a_numbered_name),
        (types.SimpleNamespace, by_all_attributes),
        (threading.local, lambda holder: lambda x: x * holder.gain),
        (lambda: types.ModuleType("settings_of_a_test"), by_an_import),
    ],
)
def test_compile_follows_an_indirect_path(make, reader, monkeypatch):
    holder, x = make(), torch.ones(2)
    monkeypatch.setitem(sys.modules, "settings_of_a_test", holder)
    holder.gain = holder.step2 = 2
    compiled = func.compile(reader(holder))
    close([compiled(x), compiled(x)], [2 * x, 2 * x])
    assert compiled.cache_size == 1
    holder.gain = holder.step2 = 3
    close(compiled(x), 3 * x)


def test_compile_sees_a_context_variable_a_default_and_a_class():
    gain, layer, x = contextvars.ContextVar("gain", default=1), nn.ReLU(), torch.randn(3)
    f = lambda x, shift=0: layer(x) * gain.get() + shift
    compiled = func.compile(f)
    for edit in (
        lambda: None,
        lambda: gain.set(2),
        lambda: setattr(f, "__defaults__", (1,)),
        lambda: setattr(layer, "__class__", nn.Tanh),
    ):
        edit()
        close(compiled(x), f(x))
