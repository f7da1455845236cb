"""Subclasses of `torch.Tensor`, and the user's own function modes."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.testing._internal.two_tensor import TwoTensor

import plait.torch as func

from .oracles import close, jacobian, loop


class Twisted(torch.Tensor):
    """Its sine is the cosine, and its product the sum."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        swaps = {torch.sin: torch.cos, torch.Tensor.sin: torch.cos, torch.Tensor.mul: torch.add}
        return super().__torch_function__(swaps.get(function, function), types, args, kwargs)

    def doubled(self):
        return self + self


def plain(tensor):
    return tensor.as_subclass(torch.Tensor)


def test_a_captured_subclass_keeps_its_meaning_and_passes_it_on(finish):
    w, xs = torch.randn(3).as_subclass(Twisted), torch.randn(2, 3)
    f = lambda x: (x.mul(w).sin() + torch.sin(x + w).doubled() + x.sin()).sum()
    want = loop(lambda x: jacobian(lambda t: (3 * (t + plain(w)).cos() + t.sin()).sum(), x), xs)
    close(loop(lambda x: plain(jacobian(f, x)), xs), want)
    close(finish(func.vmap(func.grad(f)))(xs), want)


def test_an_argument_keeps_its_class_under_every_transform(finish):
    xs, f = torch.randn(2, 3), lambda x: x.doubled().sin().sum()
    twisted, slopes = xs.as_subclass(Twisted), -2 * (2 * xs).sin()
    close(finish(func.vmap(func.grad(f)))(twisted), slopes)
    close(func.jvp(f, (twisted,), (torch.ones(2, 3),))[1], slopes.sum())
    close(func.vjp(f, twisted)[1](torch.ones(()))[0], slopes)
    close(func.to_fx(func.jacrev(f), twisted)(xs), slopes)


def test_compile_tells_a_subclass_from_a_plain_tensor():
    x, f = torch.randn(3), func.compile(torch.sin)
    close([f(x), f(x.as_subclass(Twisted)), f(x)], [x.sin(), x.cos(), x.sin()])


def test_a_subclass_can_be_made_inside_and_has_its_attributes():
    x = torch.randn(3).as_subclass(Twisted)
    x.scale = 3
    f = lambda t: (t.scale * plain(t).sin() + plain(t).exp().as_subclass(Twisted).sin()).sum()
    close(func.grad(f)(x), jacobian(lambda t: (3 * t.sin() + t.exp().cos()).sum(), plain(x)))
    with pytest.raises(TypeError, match="scale"):
        func.compile(f)(x)


def test_an_object_that_only_acts_as_a_tensor(finish):
    class Diagonal:
        def __init__(self, entries):
            self.entries = entries

        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return args[0].entries * args[1] if function is torch.matmul else NotImplemented

    xs = torch.randn(2, 3)
    close(
        finish(func.vmap(func.grad(lambda x: torch.matmul(Diagonal(x.sin()), x).sum())))(xs), xs * xs.cos() + xs.sin()
    )
    with pytest.raises(TypeError, match="Diagonal"):
        func.vmap(lambda x: torch.add(Diagonal(x), x))(xs)


def test_a_subclass_below_the_dispatcher_is_refused(finish):
    pair = TwoTensor(torch.ones(2), torch.zeros(2))
    with pytest.raises(TypeError, match="__torch_dispatch__"):
        finish(func.vmap(torch.sin))(pair)
    with pytest.raises(TypeError, match="__torch_dispatch__"):
        finish(func.vmap(lambda x: x.mul(pair)))(torch.ones(2))


class Twisting(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return (torch.cos if function is torch.Tensor.sin else function)(*args, **(kwargs or {}))


def test_a_function_mode_applies_from_outside_and_from_inside(finish):
    def inside(x):
        with Twisting(), torch.device("cpu"):
            return x.sin() + torch.zeros(())

    x, f = torch.randn(3), finish(func.vmap(lambda t: t.sin()))
    before = f(x)
    with Twisting():
        during = f(x)
    close([before, during, f(x), finish(func.vmap(inside))(x)], [x.sin(), x.cos(), x.sin(), x.cos()])
