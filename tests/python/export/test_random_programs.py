"""Random programs in ONNX Runtime, on tensors that are large enough for the export to choose layouts and gathers."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import plait.torch as func
from plait import Symbol

STEPS = 7


def random_step(rng, x):
    """A function of a batch like `x`. It may use the batch's dimension, but leaves it first."""
    dim, other = (rng.randrange(1, x.ndim) for _ in range(2))
    size, any_dim = x.shape[dim], rng.randrange(x.ndim)
    order = 0, *rng.sample(range(1, x.ndim), x.ndim - 1)
    index = torch.tensor(rng.choices(range(size), k=rng.randint(1, 4)))
    matrix = torch.randn(size, rng.choice([1, 2, 5, 17]), dtype=x.dtype) / size**0.5
    row = torch.randn(x.shape[rng.randrange(1, x.ndim) :], dtype=x.dtype)
    part = (slice(None),) * dim + (slice(rng.randrange(size), None, rng.randint(1, 3)),)
    window, stride = rng.randint(1, size), rng.randint(1, 2)

    def written(x):
        x = x.clone()
        x[part] = x[part].flip(any_dim).cos()
        return x

    return rng.choice(
        [
            lambda x: x.permute(order),
            lambda x: x.transpose(0, dim).contiguous().sin().transpose(0, dim),
            lambda x: x.flatten(min(dim, other), max(dim, other)),
            lambda x: x.unflatten(dim, (2, -1) if size % 2 == 0 else (-1, 1)),
            lambda x: x.unsqueeze(dim) * x.unsqueeze(dim + 1).tanh(),
            lambda x: x * row + row,
            lambda x: x - x.mean(any_dim, keepdim=True) / 2,
            lambda x: x.amax(dim, keepdim=True) + x.flip(dim),
            lambda x: x.sum(dim).unsqueeze(-1) / size,
            lambda x: x.cumsum(dim) / size,
            lambda x: x.softmax(any_dim),
            lambda x: torch.where(x > 0.1, x.sin(), row),
            lambda x: torch.where(row > 0, 1.5, x),
            lambda x: F.silu(x) + F.hardtanh(x, -0.3, 0.4),
            lambda x: torch.cat([x, x[part].cos()], dim),
            lambda x: torch.stack([x, -x.flip(any_dim)], dim + 1),
            lambda x: x.index_select(dim, index),
            lambda x: x.index_add(dim, index, x.index_select(dim, index).sin()),
            lambda x: x.gather(dim, x.argmax(dim, keepdim=True)) + x,
            lambda x: (x.movedim(dim, -1) @ matrix).movedim(-1, other),
            lambda x: x.unfold(dim, window, stride),
            lambda x: F.pad(x, (1, 2)),
            lambda x: x.diagonal(0, dim, other) if dim != other else x[part],
            written,
        ]
    )


def random_program(rng, x):
    steps = []
    while len(steps) < STEPS:
        step = random_step(rng, x)
        if (y := step(x)).ndim <= 5 and y[0].numel() <= 400:
            steps.append(step)
            x = y

    def program(x):
        for step in steps:
            x = step(x)
        return x

    return program


def check(seed, export):
    rng = random.Random(seed)
    shape = rng.choices([1, 2, 3, 4, 6, 17], k=rng.randint(1, 2))
    draw = lambda n: torch.randn(n, *shape, dtype=torch.float64)
    program = random_program(rng, draw(2))

    def with_gradient(x):
        y, pull_back = func.vjp(program, x)
        return y, *pull_back(y.cos())

    is_dynamic = rng.random() < 0.7
    model = export(with_gradient, (draw(300),), ({0: Symbol("n", min=2)},) if is_dynamic else None)
    for x in map(draw, (2, 37) if is_dynamic else (300,)):
        y = program(x.requires_grad_())
        assert_close(model(x), (y, *torch.autograd.grad(y, x, y.cos())))


@pytest.mark.parametrize("seed", range(270, 310))
def test_values_and_gradients_equal_autograd(seed, export):
    check(seed, export)
