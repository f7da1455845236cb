"""Custom functions, hooks and host callbacks in `plait`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait

XS = np.array([[0.3, -1.2, 2.0], [1.5, 0.1, -0.4]])


class Sinh(plait.Function):
    """In NumPy, with only a forward rule."""

    @staticmethod
    def forward(x):
        return np.sinh(x.numpy())

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_forward(output)

    @staticmethod
    def jvp(ctx, tangent):
        return tangent * (1 + ctx.saved_tensors[0] ** 2).sqrt()


class Clipped(plait.Function):
    @staticmethod
    def forward(ctx, x, bound=1.0):
        ctx.bounds = np.array([-bound, bound])
        return x

    @staticmethod
    def backward(ctx, gradient):
        return gradient.clamp(*ctx.bounds.tolist()), None


@pytest.mark.parametrize("finish", [plait.compile, lambda f: f])
def test_foreign_code_has_every_order_from_its_jvp(finish):
    f = lambda x: Sinh.apply(x).sum()
    assert_allclose(finish(plait.vmap(plait.grad(f)))(XS), np.cosh(XS))
    assert_allclose(finish(plait.hessian(f))(XS[0]), np.diag(np.sinh(XS[0])))


def test_gradcheck_tells_right_from_wrong():
    assert plait.gradcheck(Sinh.apply, [XS[0]], order=2)
    with pytest.raises(ValueError, match="gradcheck"):
        plait.gradcheck(lambda x: 3 * Clipped.apply(x, 0.5), [XS[0]], forward=False)


def test_a_backward_is_applied_before_the_sum_over_examples():
    loss = lambda w: plait.vmap(lambda x: (Clipped.apply(w + 0 * x, bound=0.5) * x).sum())(XS).sum()
    assert_allclose(plait.grad(loss)(np.zeros(3)), XS.clip(-0.5, 0.5).sum(0))
    assert Clipped.apply(plait.ones(1)).item() == 1


def test_a_vmap_rule_takes_the_whole_batch():
    seen = []

    class Doubled(plait.Function):
        forward = staticmethod(lambda x, label: x * 2)
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        backward = staticmethod(lambda ctx, gradient: (5 * gradient, None))

        @staticmethod
        def vmap(info, in_dims, x, label):
            seen.append((info, in_dims, x.shape))
            return Doubled.apply(x, label).T, 1

    gradient, value = plait.vmap(plait.grad_and_value(lambda x: Doubled.apply(x, "text").sum()))(XS)
    assert_allclose(gradient, np.full((2, 3), 5))
    assert_allclose(value, 2 * XS.sum(1))
    assert seen == [((2, "error"), (0, None), (2, 3))]


def test_a_host_callback_runs_for_each_example_of_each_call():
    seen = []
    log_and_sort = lambda tree: seen.append(tree["x"].tolist()) or np.sort(tree["x"].numpy())
    f = plait.compile(plait.vmap(lambda x: plait.host_callback(log_and_sort, x, {"x": x}) + 1))
    assert_allclose([f(XS), f(-XS)], [np.sort(XS) + 1, np.sort(-XS) + 1])
    assert seen == XS.tolist() + (-XS).tolist()


def test_an_exception_in_a_host_callback_reaches_the_caller():
    with pytest.raises(KeyError, match="mine"):
        plait.compile(lambda x: plait.host_callback(lambda x: {}["mine"], x, x))(XS)


def test_hooks_no_grad_and_gradients_of_recorded_tensors():
    def f(x):
        hidden = x.sin()
        slope = plait.autograd.grad(hidden, x)
        hidden.register_hook(lambda gradient: 10 * gradient)
        with plait.no_grad():
            frozen = x.exp()
        return (hidden + slope + x * frozen).sum()

    assert_allclose(plait.vmap(plait.grad(f))(XS), 10 * np.cos(XS) - np.sin(XS) + np.exp(XS))
    assert plait.is_grad_enabled()


def test_memory_is_read_only_inside_a_transform():
    with pytest.raises(ValueError, match="read-only"):
        plait.grad(lambda x: x.detach().numpy().fill(0))(XS)


def test_a_host_callbacks_results_are_matched_by_key():
    results = plait.host_callback(lambda x: {"b": 2 * x, "a": x}, {"a": XS, "b": XS}, XS)
    assert_allclose(results["a"], XS)
    assert_allclose(results["b"], 2 * XS)
    with pytest.raises(plait.ValueError, match="same structure"):
        plait.host_callback(lambda x: {"c": x}, {"a": XS}, XS)


def test_gradcheck_takes_one_array():
    assert plait.gradcheck(plait.sin, XS)
