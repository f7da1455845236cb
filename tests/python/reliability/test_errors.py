"""Exceptions, escaped tensors, and what compiled code says when it fails."""

import gc
import itertools
import weakref

import pytest
import torch

import plait

from .support import at


class Mistake(Exception):
    pass


def wrappers(func):
    """Each makes a function of a vector, with a 0-d result, from another."""
    return [
        lambda f: lambda x: func.grad(f)(x).sum(),
        lambda f: lambda x: func.jacfwd(f)(x).sum(),
        lambda f: lambda x: func.vmap(f)(x[None]).sum(),
        func.compile,
        func.functionalize,
        lambda f: lambda x: func.cond(x.sum() > 0, lambda x: f(x.clone()), lambda x: x.sum(), (x,)),
        lambda f: lambda x: func.scan(lambda x, _: (x, f(x.clone())), x, x)[1].sum(),
    ]


def global_state():
    return (
        plait._core.in_transform(),
        plait.is_grad_enabled(),
        torch.is_grad_enabled(),
        torch._C._len_torch_function_stack(),
        torch._C._len_torch_dispatch_stack(),
        type(torch.ones(1) + 1),
    )


@pytest.mark.parametrize("kind", [Mistake, KeyboardInterrupt])
def test_an_exception_at_any_depth_leaves_nothing_behind(lib, func, kind):
    x, captured, before = lib.tensor([1.0, 2.0]), lib.tensor([5.0]), global_state()

    def fails(argument):
        with lib.no_grad():
            argument.zero_()
            captured.zero_()
            raise kind("mine")

    for outer, middle, inner in itertools.product(wrappers(func), repeat=3):
        with pytest.raises(kind, match=r"^mine$"):
            outer(middle(inner(fails)))(x)
        assert global_state() == before
    assert (x.tolist(), captured.tolist()) == ([1, 2], [5])
    assert func.grad(lambda x: (x * x).sum())(x).tolist() == [2, 4]


def test_a_transform_goes_on_after_an_exception_inside_it(lib, func):
    def fails(_):
        raise Mistake

    for inner in wrappers(func):

        def recovers(x, inner=inner):
            with pytest.raises(Mistake):
                inner(fails)(x)
            return (x * x).sum()

        assert func.vmap(func.grad(recovers))(lib.tensor([[1.0, 2.0]])).tolist() == [[2, 4]]


@pytest.mark.parametrize("rule", ["forward", "backward", "jvp"])
def test_an_exception_in_a_rule_leaves_nothing_behind(lib, func, rule):
    def checked(name, value):
        if name == rule:
            raise Mistake
        return value

    class Faulty(lib.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: checked("forward", x * x))
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        backward = staticmethod(lambda ctx, gradient: checked("backward", gradient))
        jvp = staticmethod(lambda ctx, tangent: checked("jvp", tangent))

    before = global_state()
    with pytest.raises(Mistake):
        func.vmap(func.jacfwd(func.grad(lambda x: Faulty.apply(x).sin())))(lib.ones(2))
    assert global_state() == before


def test_a_failed_call_keeps_no_argument_alive(lib, func):
    def fails(x):
        raise Mistake(x.shape)

    for wrap in wrappers(func):
        x = lib.ones(2)
        reference, function = weakref.ref(x), wrap(fails)
        with pytest.raises(Mistake):
            function(x)
        del x
        gc.collect(1)
        assert reference() is None


def test_an_escaped_tensor_has_its_value_or_says_why_not(lib, func):
    captured, escaped = lib.tensor([1.0]), {}

    def leaks(x):
        escaped.update(argument=x * 10, captured=captured * 10)
        return x.sum()

    for name in ("grad", "jacfwd", "functionalize", "vmap", "compile"):
        x = lib.tensor([3.0])
        getattr(func, name)(leaks)(x)
        x.zero_()
        captured.neg_()
        assert (escaped["captured"] + 10 * captured).item() == 0
        for use in (
            lambda y: y.item(),
            lambda y: (y + 0).item(),
            lambda y: func.grad(lambda z: (z * y).sum())(captured),
        ):
            if name in ("vmap", "compile"):
                with pytest.raises(plait.TraceError, match=name):
                    use(escaped["argument"])
            else:
                assert use(escaped["argument"]) == 30
        assert repr(escaped["argument"])


def test_a_tensor_that_escapes_a_failed_call_has_its_value(lib, func):
    x, escaped = lib.tensor([1.0, 2.0]), []

    def fails(x):
        escaped.append(x * 10)
        raise Mistake

    with pytest.raises(Mistake):
        func.grad(fails)(x)
    x.zero_()
    assert escaped[0].tolist() == [10, 20]


@pytest.mark.parametrize("how", ["compile", "vmap", "scan"])
def test_an_error_of_compiled_code_names_the_operator_and_the_line(lib, func, how):
    def model(matrix, rows, divisor):
        inverse = lib.linalg.inv(matrix)
        picked = inverse.index_select(0, rows)
        return picked.sum() + (rows % divisor).sum()

    def call(matrix, rows, divisor):
        arguments = matrix, lib.tensor(rows), lib.tensor(divisor)
        if how == "compile":
            return func.compile(model)(*arguments)
        batch = tuple(lib.stack([each, each]) for each in arguments)
        return func.vmap(model)(*batch) if how == "vmap" else func.scan(lambda c, x: (c, model(*x)), matrix, batch)

    with pytest.raises(lib.LinAlgError if lib is plait else RuntimeError, match="inv: " + at(model, "linalg.inv")):
        call(lib.zeros(2, 2), [0], [1])
    with pytest.raises(IndexError, match="index_select: .*5" + at(model, "index_select")):
        call(lib.eye(2), [5], [1])
    with pytest.raises(ZeroDivisionError, match="remainder: " + at(model, "%")):
        call(lib.eye(2), [0], [0])
