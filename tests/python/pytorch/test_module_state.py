"""Modules that update or initialise their own state do so as they would outside a transform."""

import copy

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

import plait.torch as func

from .models import Using, head
from .oracles import close, jacobian, loop, parameter_gradients


def normalized():
    return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh())


def observed(make):
    return lambda: nn.Sequential(
        nn.Linear(3, 3), Using(make().float(), lambda observer, x: observer(x.float()).double())
    )


STATEFUL = {
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(3, 2)),
    "spectral norm by a hook": lambda: nn.utils.spectral_norm(nn.Linear(3, 2)),
    "instance norm": lambda: nn.InstanceNorm1d(4, affine=True, track_running_stats=True),
    "observer": observed(quantization.default_fake_quant),
    "observer for each channel": observed(quantization.default_per_channel_weight_fake_quant),
    "fused observer for each channel": observed(quantization.default_fused_per_channel_wt_fake_quant),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", STATEFUL)
def test_a_module_updates_its_state_as_it_would_outside(name):
    module, twin = (torch.manual_seed(0) and STATEFUL[name]() for _ in range(2))
    for x in torch.randn(2, 4, 3):
        close(func.grad(lambda t: head(module(t)))(x), jacobian(lambda t: head(twin(t)), x), rtol=1e-5, atol=1e-6)
        close(module.state_dict(), twin.state_dict(), rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_observer_starts_only_once():
    module, twin = (torch.manual_seed(0) and STATEFUL["fused observer for each channel"]() for _ in range(2))
    compiled = func.compile(module)
    for x in torch.randn(3, 4, 3):
        close((compiled(x), module.state_dict()), (twin(x), twin.state_dict()), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "wrap",
    [
        func.checkpoint,
        lambda net: lambda x: checkpoint(net, x, use_reentrant=False),
        lambda net: lambda x: checkpoint(net, x, use_reentrant=True),
    ],
)
def test_batch_norm_trains_under_a_checkpoint(wrap, finish):
    net, x = normalized(), torch.randn(4, 3)
    twin, gradient = copy.deepcopy(net), finish(func.grad(lambda t: head(wrap(net)(t)) * net[1].running_var.sum()))
    for _ in range(2):
        close(gradient(x), jacobian(lambda t: head(twin(t)) * twin[1].running_var.sum(), x))
        close(net.state_dict(), twin.state_dict())


def test_derivatives_follow_a_write_out_of_a_checkpoint(finish):
    def f(x, wrap):
        total = x * 2
        return (wrap(lambda t: total[1:].mul_(t[:2]).sin())(x).sum() + total).square().sum()

    xs = torch.randn(2, 3)
    want = loop(lambda x: jacobian(lambda t: f(t, lambda g: g), x), xs)
    close(finish(func.vmap(func.grad(lambda x: f(x, func.checkpoint))))(xs), want)


def test_an_ensemble_trains_each_members_statistics(finish):
    models, x = [normalized() for _ in range(2)], torch.randn(4, 3)
    parameters, buffers = func.stack_module_state(models)
    got = finish(func.vmap(func.grad(lambda p, b: head(func.functional_call(models[0], (p, b), x)))))(
        parameters, buffers
    )
    close(got, loop(lambda model: parameter_gradients(model, head(model(x))), models))
    close(buffers, func.stack_module_state(models)[1])


def test_lazy_modules_are_initialised_once_as_they_would_be_outside(finish):
    make = lambda: nn.Sequential(nn.LazyConv1d(2, 2), nn.LazyBatchNorm1d().eval(), nn.Flatten(), nn.LazyLinear(1))
    net, twin, xs = make(), make(), torch.randn(2, 1, 3, 4)
    want = torch.manual_seed(1) and loop(lambda x: jacobian(lambda t: head(twin(t)), x), xs)
    gradients = finish(func.vmap(func.grad(lambda x: head(net(x)))))
    close([torch.manual_seed(1) and gradients(xs), gradients(xs)], [want, want])
    close(net.state_dict(), twin.state_dict())
    net[3].register_forward_pre_hook(lambda module, args: 0 * args[0])
    assert not gradients(xs).any()


def test_transforms_work_in_inference_mode(finish):
    net, xs = normalized().eval(), torch.randn(2, 1, 3)
    want = loop(net, xs), loop(lambda x: jacobian(net, x), xs)
    with torch.inference_mode():
        got = finish(func.vmap(lambda x: (net(x), func.jacfwd(net)(x))))(xs.clone())
    close(got, want)
    assert not got[0].requires_grad
