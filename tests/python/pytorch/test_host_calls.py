"""Foreign code runs once for each call and example, whatever rebuilds the graph around it."""

import pytest
import torch
from torch.testing import assert_close

import plait.torch as func


@pytest.fixture
def counted():
    """An exponential in NumPy, and the list of the arguments that it has got."""
    calls = []

    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(x):
            calls.append(x.numpy().copy())
            return torch.from_numpy(calls[-1]).exp()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(output)

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.saved_tensors[0]

    return Exp.apply, calls


def test_behind_a_hook(counted):
    exp, calls = counted

    def function(x):
        y = 3 * x
        y.register_hook(lambda gradient: 2 * gradient)
        return exp(y).sum()

    xs, per_example = torch.randn(4, 2), func.compile(func.vmap(func.grad(function)))
    per_example(xs)  # Tracing calls it too, to learn its shapes.
    calls.clear()
    assert_close(per_example(xs), 6 * (3 * xs).exp())
    assert len(calls) == len(xs)


def test_in_backward_passes_outside(counted, finish):
    exp, calls = counted
    xs = torch.randn(4, 2, requires_grad=True)
    ys = finish(func.vmap(lambda x: exp(x).sin()))(xs)
    calls.clear()
    (first,) = torch.autograd.grad(ys.sum(), xs, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), xs)
    assert not calls
    e = xs.exp()
    assert_close((first, second), (e * e.cos(), e * e.cos() - e * e * e.sin()))


def test_in_the_function_that_vjp_returns(counted):
    exp, calls = counted
    x, v = torch.randn(2, 3)
    pull_back = func.vjp(exp, x)[1]
    calls.clear()
    assert_close(pull_back(v)[0], v * x.exp())
    assert not calls
