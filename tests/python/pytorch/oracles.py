"""Expected values from PyTorch's autograd and Python loops."""

import functools

import torch
from torch import nn
from torch.utils._pytree import tree_map

close = functools.partial(torch.testing.assert_close, rtol=1e-8, atol=1e-8)
jacobian = torch.autograd.functional.jacobian
hessian = torch.autograd.functional.hessian


def loop(function, *batches):
    return tree_map(lambda *rows: torch.stack(rows), *(function(*row) for row in zip(*batches, strict=True)))


def parameter_gradients(module, loss):
    return torch.autograd.grad(loss, dict(module.named_parameters()), materialize_grads=True)


def detached_parameters(module):
    return {name: parameter.detach() for name, parameter in module.named_parameters()}


def network(inputs=3, outputs=1):
    return nn.Sequential(nn.Linear(inputs, 4), nn.Tanh(), nn.Linear(4, outputs))
