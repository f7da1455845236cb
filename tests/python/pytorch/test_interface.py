"""`plait.torch` has the signatures of `torch.func`, and what catches an error there catches it here."""

import inspect

import pytest
import torch

import plait.torch


@pytest.mark.parametrize("name", torch.func.__all__)
def test_signature(name):
    def parameters(library):
        return [(p.name, p.kind, p.default) for p in inspect.signature(getattr(library, name)).parameters.values()]

    assert parameters(plait.torch) == parameters(torch.func)


X, MATRIX, INTEGERS = torch.ones(3), torch.ones(2, 3), torch.arange(3)
LINEAR = torch.nn.Linear(3, 2)
same = lambda x: x

MISUSES = [
    lambda f: f.vmap(same)(),
    lambda f: f.vmap(same)(3),
    lambda f: f.vmap(same, None)(X),
    lambda f: f.vmap(same, (0, 0))(X),
    lambda f: f.vmap(same, 2)(X),
    lambda f: f.vmap(torch.add)(X, MATRIX),
    lambda f: f.vmap(same, out_dims=3)(X),
    lambda f: f.vmap(same, out_dims=None)(X),
    lambda f: f.vmap(same, randomness="all")(X),
    lambda f: f.vmap(same, chunk_size=0)(X),
    lambda f: f.vmap(torch.rand_like)(X),
    lambda f: f.vmap(torch.Tensor.item)(X),
    lambda f: f.vmap(torch.nonzero)(MATRIX),
    lambda f: f.grad(same)(X),
    lambda f: f.grad(torch.sum)(INTEGERS),
    lambda f: f.grad(torch.sum)(3.0),
    lambda f: f.grad(torch.sum, has_aux=True)(X),
    lambda f: f.grad(torch.sum, 1)(X),
    lambda f: f.grad(torch.sum, (0, 0))(X),
    lambda f: f.grad(lambda x: x[5])(X),
    lambda f: f.grad(lambda x: x + 2**70)(X),
    lambda f: f.grad(lambda x: x.sum(over=0))(X),
    lambda f: f.grad(lambda x: x.outer(x).inverse().sum())(X),
    lambda f: f.vjp(same, X)[1](MATRIX),
    lambda f: f.vjp(torch.Tensor.long, X),
    lambda f: f.jvp(same, X, X),
    lambda f: f.jvp(same, (X,), (MATRIX,)),
    lambda f: f.jvp(same, (INTEGERS,), (INTEGERS,)),
    lambda f: f.jvp(lambda x: MATRIX, (X,), (X,), strict=True),
    lambda f: f.jacrev(same)(X * 1j),
    lambda f: f.jacrev(same, chunk_size=-1)(X),
    lambda f: f.jacfwd(same)(INTEGERS),
    lambda f: f.linearize(same, X)[1](MATRIX),
    lambda f: f.functionalize(same, remove="all")(X),
    lambda f: f.functional_call(LINEAR, {"weight": 3}, X),
    lambda f: f.functional_call(LINEAR, {"gain": X}, X, strict=True),
    lambda f: f.functional_call(LINEAR, ({"bias": X}, {"bias": X}), X),
    lambda f: f.stack_module_state([]),
]


@pytest.mark.parametrize("misuse", MISUSES)
def test_exception_type(misuse):
    with pytest.raises((RuntimeError, ValueError, TypeError, IndexError, OverflowError)) as theirs:
        misuse(torch.func)
    with pytest.raises(theirs.type):
        misuse(plait.torch)


@pytest.mark.parametrize("outer", [torch.func.vmap, torch.func.jacrev])
def test_torch_func_around_a_transform_is_named_as_the_cause(outer, finish):
    with pytest.raises(TypeError, match="cannot run around one of plait"):
        outer(finish(plait.torch.vmap(torch.sin)))(torch.ones(2, 3))


@pytest.mark.parametrize("name", ["vmap", "grad", "jacrev"])
def test_plaits_own_transforms_point_a_pytorch_tensor_here(name):
    with pytest.raises(TypeError, match=f"use plait.torch.{name},"):
        getattr(plait, name)(torch.sum)(X)
