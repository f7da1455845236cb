"""Autocast, around the transforms and inside them."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import plait.torch as func

from .oracles import close, detached_parameters, loop, parameter_gradients


def test_compile_follows_autocast():
    layer, xs = torch.nn.Linear(3, 2, dtype=torch.float32), torch.randn(4, 3, dtype=torch.float32)
    compiled = func.compile(func.vmap(layer))
    with torch.no_grad():
        assert compiled(xs).dtype == torch.float32
        with torch.autocast("cpu"):
            torch.testing.assert_close([func.vmap(layer)(xs), compiled(xs)], [layer(xs)] * 2, atol=2e-2, rtol=2e-2)


@pytest.mark.parametrize("where", ["outside", "inside"])
def test_gradients_under_autocast(where, finish):
    net = nn.Sequential(nn.Conv1d(1, 2, 2), nn.LayerNorm(3), nn.GELU(), nn.Linear(3, 3)).float()
    xs, ys = torch.randn(2, 1, 4).float(), torch.tensor([[0, 1], [2, 1]])
    loss = torch.autocast("cpu", enabled=True)(lambda call, x, y: F.cross_entropy(call(x), y))
    want = loop(lambda x, y: parameter_gradients(net, loss(net, x, y)), xs, ys)
    inner = loss if where == "inside" else loss.__wrapped__
    f = func.vmap(func.grad(lambda p, x, y: inner(lambda t: func.functional_call(net, p, t), x, y)), (None, 0, 0))
    with torch.autocast("cpu", enabled=where == "outside"):
        close(finish(f)(detached_parameters(net), xs, ys), want, rtol=0.05, atol=0.05)


def test_autocast_leaves_nothing_of_a_transform_in_its_cache(finish):
    layer, x = nn.Linear(3, 2).float(), torch.randn(4, 3).float()
    with torch.autocast("cpu"):
        outputs = [finish(func.vmap(layer))(x), layer(x), finish(func.vmap(layer))(x)]
    gradients = [parameter_gradients(layer, y.sum()) for y in outputs]
    close(gradients, [gradients[1]] * 3, rtol=0.05, atol=0.05)
