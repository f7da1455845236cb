"""Programs whose plain plan is slow get a better one, and keep their values."""

import functools
import math
import re

import pytest
import torch
import torch.nn.functional as F

import plait.torch as func


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def checked_gradient_plan(loss, x):
    expected = torch.autograd.grad(loss(x.requires_grad_()), x)[0]
    x = x.detach()
    torch.testing.assert_close(func.compile(func.grad(loss))(x), expected)
    return func.explain(func.grad(loss), x).split("\nplan\n")[1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("exponent", [3, 4, 7, -1, -2, -3, -12, 1.5, 2.5, -1.5])
def test_small_powers_become_products(exponent, dtype):
    special = torch.tensor([0.0, -0.0, 1, -1, 3, -2, math.inf, -math.inf, math.nan])
    x = torch.cat([special, normal(100)]).to(dtype)
    power = lambda x: x**exponent
    actual, expected = func.compile(power)(x), torch.pow(x, torch.full_like(x, exponent))
    ulp = torch.finfo(dtype).eps
    torch.testing.assert_close(actual, expected, rtol=(abs(exponent) + 1) * ulp, atol=0, equal_nan=True)
    numbers = ~expected.isnan()
    assert torch.equal(actual.signbit()[numbers], expected.signbit()[numbers])
    assert "pow(" not in func.explain(power, x)


def test_a_negative_power_keeps_a_subnormal_result():
    x = torch.tensor([1e20, -3e19])
    torch.testing.assert_close(func.compile(lambda x: x**-2)(x), (x.double() ** -2).float(), rtol=1e-4, atol=0)


WEIGHTS = normal(40, 6)
EQUAL_SIZES = {
    "a captured tensor": lambda x, y: x.cos() * WEIGHTS + y.sum(),
    "a product": lambda x, y: WEIGHTS.T @ x + y.sum(),
    "a pinned size": lambda x, y: x.reshape(int(x.shape[0]) * 2, 3).sin() * y.mean(),
    "two halves": lambda x, y: torch.cat([x[::2], x[1::2]]) * x + y.sum(),
    "two symbols": lambda x, y: (x * y).tanh() + x.T.mm(y).sum(),
    "a quotient": lambda x, y: (x.reshape(x.shape[0] // 2, 12).exp().reshape(-1, 6) * x).sum(0) + y.sum(),
}


@pytest.mark.parametrize("name", EQUAL_SIZES)
def test_a_plan_allows_for_sizes_that_its_trace_found_equal(name):
    function = EQUAL_SIZES[name]
    step = lambda lib: lambda x, y: (function(x, y), lib.grad(lambda x: function(x, y).sin().sum())(x))
    compiled = func.compile(step(func), dynamic_shapes=({0: "n"}, {0: "m"}))
    for n in (40, 46, 12):
        x, y = normal(40 if name in ("a captured tensor", "a product") else n, 6), normal(n, 6).cos()
        torch.testing.assert_close(compiled(x, y), step(torch.func)(x, y))


def test_a_laplacian_is_differentiated_at_a_size_that_its_trace_found_equal():
    def step(lib):
        network = lambda z: torch.tanh(torch.tanh(z @ WEIGHTS.T) @ WEIGHTS).sum()
        laplacian = lambda x, scale: lib.hessian(lambda z: network(z * scale))(x).trace()
        return lib.grad(lambda xs: lib.vmap(laplacian)(xs, WEIGHTS).square().sum())

    xs = normal(40, 6).cos()
    torch.testing.assert_close(func.compile(step(func), dynamic_shapes=({0: "n"},))(xs), step(torch.func)(xs))


def test_the_gradient_of_a_stencil_adds_each_term_in_place():
    def energy(u):
        return (u[1:-1, 2:] + u[1:-1, :-2] + u[2:, 1:-1] + u[:-2, 1:-1] - 4 * u[1:-1, 1:-1]).square().sum()

    plan = checked_gradient_plan(energy, normal(300, 301))
    assert plan.count("loop [298, 299]") <= 6


def test_the_gradient_of_strided_slices_of_slices():
    checked_gradient_plan(lambda u: (u[1::2][:, ::3].flip(0)[1:] * u[:4, 2:6].sin()).sum(), normal(10, 11))


def test_the_gradient_of_an_interpolation_scatters_whole_vectors():
    loss = lambda x: F.interpolate(x, scale_factor=2, mode="bilinear").square().sum()
    assert ", 1 lanes" not in checked_gradient_plan(loss, normal(2, 16, 32, 32))


def test_tiles_do_not_cut_rows_into_short_pieces():
    plan = checked_gradient_plan(lambda x: x.log_softmax(0).square().sum(), normal(1000, 1000))
    assert "transposed" not in plan


STEPS = {
    "one use": lambda w, h, x: torch.tanh((h + x) @ w),
    "two uses": lambda w, h, x: torch.tanh(h @ w + torch.nn.functional.linear(x, w)),
    "an elementwise use too": lambda w, h, x: torch.tanh(h @ w + x * w.square().mean(0)),
}


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("name", STEPS)
def test_a_scan_leaves_its_weights_gradient_to_one_product(name, batch):
    step, w, xs = STEPS[name], normal(48, 48) / 7, normal(5, *batch, 48)

    def unrolled(w, xs):
        return functools.reduce(lambda h, x: step(w, h, x), xs, xs[0]).sin().sum()

    gradient = func.grad(lambda w, xs: func.scan(lambda h, x: (step(w, h, x), None), xs[0], xs)[0].sin().sum())
    expected = lambda xs: torch.autograd.functional.jacobian(lambda w: unrolled(w, xs), w)
    torch.testing.assert_close(func.compile(gradient)(w, xs), expected(xs))
    per_example = func.compile(func.vmap(gradient, (None, 0)))(w, torch.stack([xs, xs.cos()]))
    torch.testing.assert_close(per_example, torch.stack([expected(xs), expected(xs.cos())]))
    assert re.search(r"^  %\d+: f64\[48,48\] = contract", func.explain(gradient, w, xs), re.M)


def test_a_sum_that_the_steps_read_stays_in_the_scan():
    start, xs = normal(48, 48), normal(4, 48)

    def run(scan, reads):
        def step(total, x):
            new = total + x.outer(x.cos())
            return new, {"before": total, "after": new, "neither": x}[reads].sum()

        return scan(step, start, xs)

    def in_python(step, carry, xs):
        ys = []
        for x in xs:
            carry, y = step(carry, x)
            ys.append(y)
        return carry, torch.stack(ys)

    for reads in ("before", "after", "neither"):
        torch.testing.assert_close(func.compile(run)(func.scan, reads), run(in_python, reads))


def test_a_later_stage_gets_the_rows_that_an_earlier_one_looked_up():
    def f(table, rows):
        picked = table[rows]
        return picked.sin().exp().cos() * picked

    table, rows = normal(9, 4096), torch.tensor([3, 8, 1, 3])
    torch.testing.assert_close(func.compile(f)(table, rows), f(table, rows))
    assert " stages" in func.explain(f, table, rows)
