"""cond, scan, while_loop and checkpoint, against Python's own control flow under PyTorch's autograd."""

import re

import numpy as np
import pytest
import torch
from pytorch.oracles import loop
from torch.autograd.functional import hessian, jacobian
from torch.testing import assert_close

import plait
import plait.torch as func


def rand(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype)


def python_scan(step, carry, xs, reverse=False):
    ys = []
    for x in xs.flip(0) if reverse else xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, torch.stack(ys[::-1] if reverse else ys)


def python_cond(pred, true_fn, false_fn, operands=()):
    return (true_fn if pred else false_fn)(*operands)


def oscillator(scan, reverse=False):
    """Its carry has a part that differs by example and a clock that does not."""

    def f(stiffness, start, forces):
        def step(carry, force):
            (position, speed), time = carry["state"], carry["time"]
            speed = speed + 0.1 * (force * time.cos() - stiffness * position.sin())
            return {"time": time + 0.1, "state": torch.stack([position + 0.1 * speed, speed])}, position * time

        last, path = scan(step, {"state": start, "time": start.new_zeros(())}, forces, reverse=reverse)
        return last["state"].square().sum() * last["time"] + (path * forces).sum()

    return f


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("batch", "dtype"), [(1, torch.float64), (7, torch.float64), (100, torch.float32)])
def test_per_example_gradients_of_a_scan(finish, reverse, batch, dtype):
    stiffness, starts, forces = (rand(*shape, dtype=dtype) for shape in [(), (batch, 2), (batch, 5)])
    reference = oscillator(python_scan, reverse)
    rows = [jacobian(reference, (stiffness, *row)) for row in zip(starts, forces, strict=True)]
    gradients = func.vmap(func.grad(oscillator(func.scan, reverse), (0, 1, 2)), (None, 0, 0))
    assert_close(finish(gradients)(stiffness, starts, forces), tuple(map(torch.stack, zip(*rows, strict=True))))


def test_gradient_of_a_batch_of_scans_by_what_they_share(finish):
    stiffness, starts, forces = rand(), rand(20, 2), rand(5)
    want = jacobian(lambda k: loop(lambda s: oscillator(python_scan)(k, s, forces), starts).sum(), stiffness)
    total = lambda k: func.vmap(oscillator(func.scan), (None, 0, None))(k, starts, forces).sum()
    assert_close(finish(func.grad(total))(stiffness), want)


@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize("inner", [func.jacrev, func.jacfwd])
def test_second_derivatives_of_a_scan(finish, outer, inner):
    stiffness, start, forces = rand(), rand(2), rand(4)
    want = hessian(lambda x: oscillator(python_scan)(stiffness, start, x), forces)
    assert_close(finish(outer(inner(lambda x: oscillator(func.scan)(stiffness, start, x))))(forces), want)


def test_a_recurrent_network_is_too_large_to_unroll(finish):
    weight, xs = rand(96, 96) / 10, rand(6, 5, 96)

    def loss(scan):
        step = lambda w: lambda h, x: ((h @ w + x).tanh(), h.sum(1))
        return lambda w: sum(part.square().sum() for part in scan(step(w), xs[0], xs))

    assert_close(finish(func.grad(loss(func.scan)))(weight), jacobian(loss(python_scan), weight))


def test_a_filter_with_a_solve_and_a_branch(finish):
    def likelihood(scan, cond):
        def f(noise, ys):
            def step(cov, y):
                spread = cov + noise @ noise.T + torch.eye(2, dtype=cov.dtype)
                updated = cond(y[0] > 0, lambda: cov - cov @ torch.linalg.solve(spread, cov), lambda: spread / 2)
                return updated, y @ torch.linalg.solve(spread, y)

            return scan(step, torch.eye(2, dtype=ys.dtype), ys)[1].sum()

        return f

    noise, ys = rand(2, 2), rand(9, 2)
    want = jacobian(lambda n: likelihood(python_scan, python_cond)(n, ys), noise)
    assert_close(finish(func.grad(likelihood(func.scan, func.cond)))(noise, ys), want)


def test_a_complex_scan(finish):
    z = rand(4, dtype=torch.complex128)
    f = lambda scan: lambda x: scan(lambda c, y: (c * y + 1j, c.conj()), x[0], x)[1].abs().sum()
    want = torch.autograd.grad(f(python_scan)(z.requires_grad_()), z)[0]
    assert_close(finish(func.grad(f(func.scan)))(z.detach()), want)


def test_a_small_scan_is_one_kernel_however_long():
    def rollout(length):
        final = lambda x: func.scan(lambda c, _: (c + 0.1 * c.sin(), None), x, length=length)[0]
        return func.explain(func.vmap(func.grad(final)), rand(1024))

    plan = rollout(1000)
    assert len(re.findall(r"loop \[1000, ", plan)) == 2
    assert plan.count("\n") == rollout(10).count("\n")


def test_one_trace_scans_any_length():
    traces = []

    def running_sum(xs):
        traces.append(1)
        return func.scan(lambda c, x: (c + x, c + x), xs.new_zeros(()), xs)[1]

    compiled = func.compile(running_sum, dynamic_shapes=({0: "n"},))
    for length in (3, 8, 0):
        xs = rand(length)
        assert_close(compiled(xs), xs.cumsum(0))
    assert len(traces) == 1


def test_a_check_in_a_scan_reports_the_first_failing_step(finish):
    table = rand(3)
    lookups = finish(lambda rows: func.scan(lambda c, i: (c + table[i], None), table[0], rows)[0])
    assert_close(lookups(torch.tensor([2, 1, 0])), table.sum() + table[0])
    with pytest.raises(IndexError, match="7"):
        lookups(torch.tensor([2, 7, 9]))


def test_each_step_draws_afresh_and_one_draw_serves_the_gradient(finish):
    def f(weights):
        terms = func.scan(lambda c, w: (c, w * torch.rand((), dtype=w.dtype)), None, weights)[1]
        return terms.sum(), terms

    gradient, terms = finish(func.grad(f, has_aux=True))(torch.ones(6, dtype=torch.float64))
    assert len(terms.unique()) == 6
    assert_close(gradient, terms)


def test_the_branch_not_taken_raises_nothing_and_leaks_no_nan(finish):
    table = rand(3)

    def f(cond):
        return lambda x: cond(x > 0, lambda y: y.sqrt() * table[y.long()], lambda y: 2 * y, (x,))

    xs = torch.tensor([-40.0, 0.0, 2.5], dtype=torch.float64)
    want = loop(lambda x: jacobian(f(python_cond), x), xs)
    assert_close(finish(func.vmap(func.grad(f(func.cond))))(xs), want)
    assert_close(finish(func.grad(lambda b: func.vmap(f(func.cond))(b).sum()))(xs), want)
    assert_close(loop(finish(func.grad(f(func.cond))), xs), want)
    with pytest.raises(IndexError):
        finish(func.vmap(f(func.cond)))(-xs)


def test_newtons_method_stops_by_example(finish):
    def root(a):
        unfinished = lambda x, steps: (x * x - a).abs() > 1e-12 * a
        return func.while_loop(unfinished, lambda x, steps: ((x + a / x) / 2, steps + 1), (a, torch.tensor(0)))

    squares = torch.tensor([1.0, 2.0, 1e6], dtype=torch.float64)
    roots, steps = finish(func.vmap(root))(squares)
    assert_close(roots, squares.sqrt())
    assert steps.tolist() == [0, 5, 14]
    assert_close(finish(func.vmap(func.jacfwd(lambda a: root(a)[0])))(squares[1:]), 0.5 / roots[1:])
    with pytest.raises(NotImplementedError, match="while_loop has no reverse mode"):
        func.grad(lambda a: root(a)[0])(squares[1])


@pytest.mark.parametrize("batch", [1, 5, 300])
def test_a_small_while_loop_is_one_kernel(batch):
    def halvings(x):
        return func.while_loop(lambda y, n: y >= 1, lambda y, n: (y / 2, n + 1), (x, torch.zeros_like(x)))[1]

    xs = (10 * rand(batch)).exp()
    assert_close(func.compile(func.vmap(halvings))(xs), (xs.log2().floor() + 1).clamp_min(0))
    assert "while a condition holds" in func.explain(func.vmap(halvings), xs)


def test_checkpoint_gives_the_same_gradient_in_less_memory():
    def block(x):
        for _ in range(8):
            x = (x / x.norm() * 50).sin()
        return x

    def loss(layer):
        return lambda x: layer(layer(layer(layer(x)))).sum()

    def workspace(layer):
        return int(re.search(r"workspace: (\d+)", func.explain(func.grad(loss(layer)), x))[1])

    x = rand(10_000)
    assert_close(func.grad(loss(func.checkpoint(block)))(x), jacobian(loss(block), x))
    assert workspace(func.checkpoint(block)) < workspace(block) / 2


def test_they_work_without_pytorch_and_outside_a_transform():
    xs = plait.tensor([1.0, 2.0, 3.0])
    total, ys = plait.scan(lambda c, x: (c + x, {"before": c}), plait.tensor(0.0), xs)
    np.testing.assert_array_equal(ys["before"], [0, 1, 3])
    assert plait.cond(total > 5, lambda: total, lambda: -total).item() == 6
    assert plait.cond(False, lambda: total, lambda: -total).item() == -6
    assert plait.while_loop(lambda x: x < 100, lambda x: (x * x,), (total,))[0].item() == 1296


X = plait.tensor([1.0, 2.0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plait.cond(X > 0, lambda: X, lambda: X), plait.ShapeError, "cond: .*one element"),
        (lambda: plait.cond(X[0], lambda: X, lambda: X), TypeError, "cond: .*bool"),
        (lambda: plait.cond(None, lambda: X, lambda: X), TypeError, "cond: .*NoneType"),
        (lambda: plait.cond(True, lambda: X, lambda: X[0]), plait.ShapeError, "branches differ in the shape"),
        (lambda: plait.cond(True, lambda: X, lambda: X > 0), TypeError, "branches differ in the dtype"),
        (lambda: plait.cond(True, lambda: X, lambda: (X, X)), ValueError, "same structure"),
        (lambda: plait.cond(True, lambda: (X, None), lambda: (X, X)), ValueError, "same structure"),
        (lambda: plait.cond(True, lambda: 1.0, lambda: 2.0), TypeError, "only tensors"),
        (lambda: plait.cond(True, lambda: X.add_(1), lambda: X), plait.TraceError, "made outside"),
        (lambda: plait.scan(lambda c, x: (c, x), 0.0, X), TypeError, "make that a tensor"),
        (lambda: plait.scan(lambda c, x: c, X, X), TypeError, "pair"),
        (lambda: plait.scan(lambda c, x: (x, x), X, X), plait.ShapeError, "scan: the initial carry"),
        (lambda: plait.scan(lambda c, x: (c, x), X), ValueError, "neither"),
        (lambda: plait.scan(lambda c, x: (c, x), X, X[0]), plait.ShapeError, "0-d"),
        (lambda: plait.scan(lambda c, x: (c, x), X, X, length=3), plait.ShapeError, "leading size of 3"),
        (lambda: plait.scan(lambda c, x: (c, x), X, length=-1), ValueError, "at least 0"),
        (lambda: plait.scan(lambda c, x: (c, x if x > 0 else -x), X, X), plait.TraceError, "not available"),
        (lambda: plait.while_loop(lambda x: x[0] < 0, lambda x: (x[0],), (X,)), plait.ShapeError, "while_loop"),
        (lambda: plait.while_loop(lambda x: x[0] < 0, lambda x: (x,), X), TypeError, "tuple"),
    ],
)
def test_bad_input_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()
    np.testing.assert_array_equal(X, [1, 2])
