"""`debug_nans` names the first operation that makes a NaN."""

import math

import pytest
import torch

import plait
import plait.torch

from .support import at


def two_faults(x):
    root = (x - 2).sqrt()
    return (root * (x - 3).log()).sum()


def singular_slope(x):
    root = x.sqrt()
    return (root * root).sum()


@pytest.mark.parametrize("transform", ["compile", "vmap", "grad_and_value", "functionalize", "checkpoint"])
def test_the_first_operation_that_makes_a_nan_is_named(lib, func, transform):
    function = getattr(func, transform)(two_faults)
    function(lib.tensor([4.0, 1.0]))
    with func.debug_nans(), pytest.raises(FloatingPointError, match=r"^sqrt .*sqrt\(-1" + at(two_faults, "sqrt")):
        function(lib.tensor([4.0, 1.0]))
    function(lib.tensor([4.0, 1.0]))


def test_the_decorator_needs_its_parentheses():
    with pytest.raises(TypeError, match=r"@debug_nans\(\)"):
        plait.debug_nans(two_faults)


def test_an_eager_operator_is_watched():
    x = plait.tensor([0.0])
    assert math.isnan((x / x).item())
    with plait.debug_nans(), pytest.raises(plait.FloatingPointError, match=r"^div made a NaN in div\(0.*, 0"):
        x / x


@pytest.mark.parametrize("derivative", ["grad", "jacfwd", "hessian"])
def test_a_derivative_is_traced_to_its_operation(lib, func, derivative):
    function = func.compile(func.vmap(getattr(func, derivative)(singular_slope)))
    with func.debug_nans(), pytest.raises(FloatingPointError, match=r"^the derivative of (sqrt|mul) ") as caught:
        function(lib.tensor([[1.0, 0.0]]))
    assert caught.match(at(singular_slope, "sqrt" if "of sqrt" in str(caught.value) else "root * root"))


def test_backward_of_pytorch_is_traced_to_its_operation():
    x = torch.zeros(2, 1, requires_grad=True)
    with plait.torch.debug_nans():
        loss = plait.torch.vmap(singular_slope)(x).sum()
    with pytest.raises(FloatingPointError, match="^the derivative of sqrt " + at(singular_slope, "sqrt")):
        loss.backward()


def test_a_users_backward_is_named_by_its_own_line(lib, func):
    class Faulty(lib.autograd.Function):
        forward = staticmethod(lambda x: x + 1)
        setup_context = staticmethod(lambda ctx, inputs, output: None)

        @staticmethod
        def backward(ctx, gradient):
            return (-gradient).log()

    with func.debug_nans(), pytest.raises(FloatingPointError, match="^log " + at(Faulty.backward, "log")):
        func.grad(Faulty.apply)(lib.tensor(1.0))


def test_a_nan_that_reaches_no_result_is_no_fault(lib, func):
    def guarded(x, y):
        discarded = x.log()
        return lib.where(x > 0, discarded, y.sqrt()).sum()

    x = lib.tensor([-1.0, 1.0])
    with func.debug_nans():
        slopes, value = func.grad_and_value(guarded)(x, lib.tensor([4.0, -1.0]))
        assert (slopes.tolist(), value.item()) == ([0, 1], 2)
        with pytest.raises(FloatingPointError, match=r"^sqrt .*\(-9" + at(guarded, "sqrt")):
            func.compile(guarded)(x, lib.tensor([-9.0, -1.0]))


def test_a_nan_that_was_given_is_no_fault(lib, func):
    with func.debug_nans():
        results = func.compile(lambda x: (x.exp().sum(), x.nansum(), x.masked_fill(x > 0, math.nan)))(
            lib.tensor([math.nan, 1.0])
        )
    assert math.isnan(results[0].item())
    assert results[1].item() == 1


def test_a_scope_inside_a_function_watches_or_exempts_a_part(lib, func):
    def watched_part(x):
        before = x.log()
        with func.debug_nans():
            return before, (x + 2).sqrt()

    exempt = func.debug_nans(False)(two_faults)
    assert math.isnan(func.compile(watched_part)(lib.tensor(-1.0))[0].item())
    with pytest.raises(FloatingPointError, match=r"^sqrt "):
        func.compile(watched_part)(lib.tensor(-3.0))
    with func.debug_nans():
        assert math.isnan(func.compile(exempt)(lib.tensor([0.0])).item())


def test_loops_and_branches_are_followed(lib, func):
    def descend(x):
        return func.cond(x < 100, lambda: x.log(), lambda: x + 0)

    scanned = lambda x, xs: func.scan(lambda x, step: (descend(x) + step, x), x, xs)
    looped = lambda x: func.while_loop(lambda x: x > -5, lambda x: (descend(x),), (x,))
    start, steps = lib.tensor(10.0), lib.tensor([1.0, 2.0, 3.0])
    slope = func.grad(lambda xs: scanned(start, xs)[1].sum())
    expected = slope(steps).tolist()
    with func.debug_nans():
        assert slope(steps).tolist() == pytest.approx(expected)
        for faulty in (lambda: scanned(start, lib.zeros(5)), lambda: func.vmap(looped)(start[None])):
            with pytest.raises(FloatingPointError, match=r"^log .*\(-0.18" + at(descend, "log")):
                faulty()


@pytest.mark.parametrize("dtype", ["bfloat16", "float64", "complex64"])
def test_a_product_is_named_in_every_kind_of_dtype(lib, func, dtype):
    a, b = (lib.tensor(each, dtype=getattr(lib, dtype)) for each in ([[math.inf, 1]], [[0.0], [1]]))
    with func.debug_nans(), pytest.raises(FloatingPointError, match=r"^matmul made a NaN"):
        func.compile(lambda a, b: (a @ b).T[0] + 1)(a, b)


def test_a_watched_model_gives_its_usual_gradients():
    torch.manual_seed(0)
    layers = torch.nn.Conv1d(2, 3, 2), torch.nn.GELU(), torch.nn.LayerNorm(3), torch.nn.LogSoftmax(-1)
    model, x = torch.nn.Sequential(*layers).double(), torch.randn(2, 2, 4, dtype=torch.float64, requires_grad=True)
    loss = lambda x: model(x).norm()
    expected = torch.stack([torch.autograd.grad(loss(each), each)[0] for each in x])
    with plait.torch.debug_nans():
        found = plait.torch.compile(plait.torch.vmap(plait.torch.grad(loss)), dynamic_shapes=({0: "n"},))(x)
    torch.testing.assert_close(found, expected)
