"""`torch.autograd.Function` under the transforms."""

import numpy as np
import pytest
import torch
from torch.autograd import Function, forward_ad
from torch.autograd.function import once_differentiable
from torch.testing._internal.autograd_function_db import NumpyCubeNotComposable, autograd_function_db
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import plait
import plait.torch as func

from .oracles import close, hessian, jacobian, loop


class Clipped(Function):
    """In the old style, with state of each kind, and a backward that is not linear."""

    @staticmethod
    def forward(ctx, x, bound):
        ctx.bound, ctx.signs = bound, {"x": x.sign()}
        ctx.save_for_backward(x.exp())
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return (gradient * ctx.saved_tensors[0]).clamp(-ctx.bound, ctx.bound) + ctx.signs["x"], None


class OldInNumpy(Function):
    @staticmethod
    def forward(ctx, x, bound):
        ctx.array, ctx.largest = x.detach().numpy().copy(), float(x.max())
        return torch.from_numpy(np.sinh(ctx.array))

    @staticmethod
    def backward(ctx, gradient):
        return torch.as_tensor(gradient.numpy(force=True) * np.cosh(ctx.array) * ctx.largest), None


class BranchingBackward(Function):
    @staticmethod
    def forward(x, bound=1.0):
        return x * 2

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.bound = inputs[1]

    @staticmethod
    def backward(ctx, gradient):
        return gradient / gradient.norm() if gradient.norm() > ctx.bound else gradient, None


class InPlace(Function):
    @staticmethod
    def forward(ctx, x, bound):
        ctx.mark_dirty(x)
        return x.clamp_(max=bound)

    @staticmethod
    def backward(ctx, gradient):
        return 3 * gradient, None


class SeveralOutputs(Function):
    @staticmethod
    def forward(ctx, x, bound):
        ctx.set_materialize_grads(False)
        constant = x.cos()
        ctx.mark_non_differentiable(constant)
        return "label", x.sin(), constant, x + 1

    @staticmethod
    def backward(ctx, label, used, constant, unused):
        assert label is None and unused is None and ctx.needs_input_grad == (True, False)
        return 7 * used, None


def written_in_place(x):
    y = x * 1
    assert InPlace.apply(y, 0.5) is y
    return y


def several(x):
    label, used, constant, _ = SeveralOutputs.apply(x, 0)
    return used * constant * len(label)


@pytest.mark.parametrize(
    "apply",
    [
        lambda x: Clipped.apply(x, 0.5),
        lambda x: OldInNumpy.apply(x, 0.5),
        lambda x: BranchingBackward.apply(x),
        lambda x: vars(Function.__base__.__base__)["apply"](BranchingBackward, x, 1.0),
        written_in_place,
        several,
    ],
)
def test_the_backward_is_applied_to_each_example(apply, finish):
    xs, f = torch.randn(3, 4), lambda x: apply(x.sin()).square().sum()
    expected = loop(lambda x: jacobian(f, x), xs)
    close(finish(func.grad(f))(xs[0]), expected[0])
    close(finish(func.vmap(func.grad(f)))(xs), expected)
    close(finish(func.grad(lambda batch: func.vmap(f)(batch).sum()))(xs), expected)
    close(torch.autograd.grad(finish(func.vmap(f))(xs.requires_grad_()).sum(), xs)[0], expected)


def test_a_reentrant_checkpoint():
    x, f = torch.randn(3), lambda x: (x.sin() * x).sum()
    close(func.hessian(lambda t: checkpoint(f, t, use_reentrant=True))(x), hessian(f, x))


class Cube(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    @once_differentiable
    def backward(ctx, gradient):
        return 3 * ctx.saved_tensors[0] ** 2 * gradient


def test_a_missing_rule_is_an_error():
    x = torch.tensor(2.0)
    assert func.grad(Cube.apply)(x).item() == 12
    with pytest.raises(plait.Error, match="Cube"):
        func.jvp(Cube.apply, (x,), (x,))
    with pytest.raises(plait.Error, match="once_differentiable"):
        func.grad(func.grad(Cube.apply))(x)


def test_foreign_code_runs_once_under_grad_and_has_to_repeat_itself_under_vmap():
    calls = []

    class Noisy(Function):
        @staticmethod
        def forward(ctx, x):
            calls.append(None)
            ctx.scale = len(calls)
            return torch.from_numpy(x.numpy() * ctx.scale)

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.scale

    f = func.grad_and_value(lambda x: Noisy.apply(x).sum())
    slope, value = f(torch.ones(1))
    assert slope.item() == value.item()
    with pytest.raises(plait.TraceError, match="another result"):
        func.vmap(f)(torch.ones(2, 1))


def test_an_array_among_the_results_works_until_it_differs_by_example():
    xs, f = torch.randn(2, 1), lambda x: NumpyCubeNotComposable.apply(x)[0].sum()
    close(func.grad(f)(xs[0]), jacobian(f, xs[0]))
    with pytest.raises(plait.TraceError, match="may differ"):
        func.vmap(f)(xs)


def dual_jvp(f, primals, tangents):
    with forward_ad.dual_level():
        duals = [forward_ad.make_dual(x.clone(), t.clone()) for x, t in zip(primals, tangents, strict=True)]
        results = [forward_ad.unpack_dual(y) for y in f(*duals)]
        return tuple(torch.zeros_like(y) if tangent is None else tangent for y, tangent in results)


def autograd_vjp(f, primals, cotangents):
    primals = [x.clone().requires_grad_() for x in primals]
    pairs = [(y, u) for y, u in zip(f(*primals), cotangents, strict=True) if y.requires_grad]
    if not pairs:
        return tuple(map(torch.zeros_like, primals))
    results, seeds = zip(*pairs, strict=True)
    return torch.autograd.grad(results, primals, seeds, create_graph=True, materialize_grads=True)


COMPOSABLE = [entry for entry in autograd_function_db if "NotComposable" not in entry.name]
OURS = {
    "vjp": lambda f, primals, cotangents: func.vjp(f, *primals)[1](cotangents),
    "jvp": lambda f, primals, tangents: func.jvp(f, primals, tangents)[1],
}
THEIRS = {"vjp": autograd_vjp, "jvp": dual_jvp}


def derive(rule, f, count):
    return lambda *xs: tuple(rule(f, xs[:count], xs[count:]))


@pytest.mark.parametrize("modes", ["", "vjp", "jvp", "vjp vjp", "vjp jvp"])
@pytest.mark.parametrize("entry", COMPOSABLE, ids=lambda entry: entry.name)
def test_pytorchs_own_examples(entry, modes):
    sample = next(iter(entry.sample_inputs("cpu", torch.float64)))
    given = (sample.input, *sample.args)
    moving = [i for i, x in enumerate(given) if isinstance(x, torch.Tensor) and x.is_floating_point()]

    def ours(*xs):
        filled = dict(enumerate(given)) | dict(zip(moving, xs, strict=True))
        return tuple(y for y in tree_leaves(entry.op(*filled.values(), **sample.kwargs)) if y.is_floating_point())

    theirs, xs = ours, tuple(given[i] for i in moving)
    for mode in modes.split():
        vectors = tuple(map(torch.randn_like, xs if mode == "jvp" else theirs(*xs)))
        ours, theirs, xs = derive(OURS[mode], ours, len(xs)), derive(THEIRS[mode], theirs, len(xs)), xs + vectors
    close(ours(*xs), theirs(*xs))
    batches = [torch.stack([x, x / 2]) for x in xs]
    close(func.vmap(ours)(*batches), loop(theirs, *batches))
    only_last = func.vmap(ours, (None,) * (len(xs) - 1) + (0,))(*xs[:-1], batches[-1])
    close(only_last, loop(lambda x: theirs(*xs[:-1], x), batches[-1]))
