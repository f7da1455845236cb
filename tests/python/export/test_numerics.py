"""Exported models keep precision, NaN, infinities, signed zeros and all the bits of integers."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import plait.torch as func
from plait import Symbol

ROWS = ({0: "n"},)


@pytest.mark.parametrize("activation", [F.relu, F.relu6, torch.neg])
def test_a_maximum_of_windows_keeps_nan_and_infinities(activation, export):
    w, x = torch.ones(16, 1, 1, 1), torch.randn(2, 1, 8, 8)
    x[0, 0, 3, 2], x[0, 0, 6, 6], x[1, 0, :4] = torch.nan, -torch.inf, torch.inf
    f = lambda x: F.max_pool2d(activation(F.conv2d(x, w)), 3, 2, 1)
    assert_close(export(f, (x,), ROWS)(x)[0], f(x), equal_nan=True)


@pytest.mark.parametrize("dynamic_shapes", [None, {0: "n"}])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_a_choice_keeps_the_sign_of_zero(dtype, dynamic_shapes, export):
    def f(c, x):
        operands = [(x, -x), (x, 2), (2, x), (-0.0, x), (x, -0.0)]
        return tuple(1 / torch.where(each, a, b) for a, b in operands for each in (c, c[:, :1]))

    c, x = torch.tensor([[True, False], [False, True]] * 2), torch.tensor([[-0.0] * 2] * 2 + [[0.0] * 2] * 2).to(dtype)
    assert_close(export(f, (c, x), dynamic_shapes)(c, x), f(c, x))


def test_conversions_and_copies(export):
    def f(x, out):
        out[1:].copy_(x[:-1] * 50)
        return x.half().float(), x.bfloat16().double(), (x * 200).to(torch.int16).to(torch.uint8), x.bool(), x.half()

    x, out = torch.randn(9), torch.zeros(9, dtype=torch.int32)
    assert_close(export(f, (x, out))(x, out), (*f(x, out), out), rtol=0, atol=0)


FUNCTIONS = "expm1 log1p tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid erf erfc sign"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_functions_keep_their_precision(name, dtype, export):
    magnitudes = torch.cat(
        [torch.logspace(-30, 30, 600), torch.linspace(0, 6, 601), torch.tensor([torch.inf, torch.nan])]
    )
    x = torch.cat([magnitudes, -magnitudes]).to(dtype)
    f = getattr(torch, name)
    got, want = export(f, (x,))(x)[0], f(x)
    # What rounding the argument would do. ONNX Runtime's sine and cosine are no closer than that at their zeros.
    shift = (x * torch.func.vmap(torch.func.grad(f))(x)).abs().nan_to_num(0, 0)
    bound = torch.finfo(dtype).eps * (8 * want.abs() + shift) + torch.finfo(dtype).tiny
    assert (((got - want).abs() <= bound) & want.isfinite() | got.isclose(want, 0, 0, equal_nan=True)).all()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x.amax(1), x.amin(0), x.sort(descending=True), x.sort(stable=True), x.cummax(1).values),
        lambda x: (torch.atan2(x, x.T), torch.copysign(x, x.T), torch.maximum(x, x.T), x.clamp(0, 1)),
    ],
)
def test_special_values(f, export):
    x = torch.tensor(
        [[1, torch.nan, torch.inf, 2], [-torch.inf, 0, 3, -0.0], [torch.inf, -1, 5, 4], [0, -0.0, 7, 6]]
    ).double()
    assert_close(export(f, (x,))(x), tuple(tree_leaves(f(x))), equal_nan=True)


def test_integers_keep_all_their_bits(export):
    f = lambda x: (
        x.sum(),
        x.amax(),
        x.amin(),
        x.cumsum(0),
        x @ x,
        x // 3,
        x % 7,
        x**3,
        x >> 2,
        x.maximum(x - 1),
        x.prod(),
    )
    x = torch.tensor([2**62 + 1, -(2**55) - 3, 2**33 + 1, 2**31 + 5, 3] * 3)
    assert_close(export(f, (x,))(x), f(x))


def test_a_scaled_product_stays_in_float64(export):
    f = lambda x: (x * 0.1) @ x.T / 3
    x = torch.randn(4, 4, dtype=torch.float64)
    assert_close(export(f, (x,))(x)[0], f(x), rtol=1e-14, atol=1e-15)


def test_a_constant_close_to_neutral_still_counts(export):
    close = torch.tensor(1 + 1e-9, dtype=torch.float64)
    f = lambda x: tuple(y.sin() for y in (x * (1 + 1e-9), x / (1 - 1e-9), close * x, x + 1e-60, x - 1e-60, 1e-60 - x))
    x = torch.tensor([0, 1e-60, 0.5], dtype=torch.float64)
    assert_close(export(f, (x,))(x), f(x), rtol=1e-15, atol=0)


def test_factorizations_of_any_size(export):
    def f(a):
        u, s, vh = torch.linalg.svd(a[:, :3], full_matrices=False)
        spd = a @ a.T
        return (
            *torch.linalg.qr(a),
            s,
            u * s @ vh,
            a.inverse(),
            torch.linalg.eigvalsh(spd),
            torch.linalg.cholesky(spd),
            a.matrix_exp(),
        )

    model = export(f, (torch.randn(4, 4).double(),), ({0: Symbol("n", min=3), 1: Symbol("n", min=3)},))
    for n in 3, 40:
        a = torch.randn(n, n, dtype=torch.float64)
        assert_close(model(a), f(a))


def test_an_lstm_keeps_nan_wherever_it_is(export):
    module = nn.LSTM(3, 4, bidirectional=True)
    f = lambda params, x, state: tree_leaves(func.functional_call(module, params, (x, state)))
    params = {name: each.detach() for name, each in module.named_parameters()}
    draw = lambda length: (params, torch.randn(length, 2, 3), tuple(torch.randn(2, 2, 2, 4).clone().unbind()))
    model = export(f, draw(3), (None, {0: Symbol("length", min=1)}, None))
    assert "LSTM" in model.operators
    # The places reach each of the four gates.
    for args, place in itertools.product((draw(1), draw(3)), (0.1, 0.3, 0.6, 0.9)):
        for leaf in tree_leaves(args):
            element = leaf.view(-1)[int(place * leaf.numel())]
            number = element.item()
            element.fill_(torch.nan)
            assert_close(model(*tree_leaves(args)), tuple(f(*args)), equal_nan=True)
            element.fill_(number)


def test_silu_keeps_its_precision_far_below_zero(export):
    x = torch.linspace(-80, 80, 999)
    assert_close(export(F.silu, (x,))(x)[0], F.silu(x.double()).float(), rtol=1e-6, atol=0)
