"""Compiling once for all sizes."""

import math
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import NETWORKS
from torch import nn
from torch.testing import assert_close

import plait
import plait.torch as func
from plait import Symbol


def traces_of(f, sizes, **options):
    """Checks `f` against PyTorch at each size, and gives the number of traces."""
    compiled = func.compile(f, **options)
    for n in sizes:
        x = torch.randn(n, 4)
        assert_close(compiled(x), f(x), equal_nan=True)
    return compiled.cache_size


@pytest.mark.parametrize(
    "dynamic_shapes",
    [
        ({0: "n"},),
        (("n", None),),
        {"x": {-2: Symbol("n", max=9)}},
        {"x": {0: torch.export.Dim("n")}},
        [[torch.export.Dim.AUTO, torch.export.Dim.STATIC]],
    ],
)
def test_the_forms_of_dynamic_shapes(dynamic_shapes):
    assert traces_of(lambda x: x.sin().mean(0), [5, 0, 1, 9], dynamic_shapes=dynamic_shapes) == 1


@pytest.mark.parametrize(
    ("dynamic_shapes", "message"),
    [
        ({"z": {0: "n"}}, "does not fit"),
        (({0: "n"},), "does not fit"),
        (({2: "n"}, None), "dimension 2 is out of range"),
        (({0: "n", 1: "n"}, None), "n is both 3 and 4"),
        (({0: Symbol("n", min=4)}, None), "at least 4"),
        (({0: "n"}, {0: Symbol("n", max=5)}), "different ranges"),
        (({0: 2 * Symbol("n")}, None), r"2\*n has size 3, but has to be that for a whole n"),
        (({0: Symbol("n") - 1}, None), "n-1 is negative where n is 0"),
        (({0: Symbol("n") + 1, 1: 2 * Symbol("n") + 2}, None), "n is both 2 and 1"),
        (({0: ""}, None), "needs a name"),
        (((1.5, "n"), None), "expected a name"),
    ],
)
def test_invalid_dynamic_shapes(dynamic_shapes, message):
    with pytest.raises(plait.Error, match=message):
        func.compile(lambda x, y: x + y, dynamic_shapes=dynamic_shapes)(torch.ones(3, 4), torch.ones(3, 4))


@pytest.mark.parametrize("n", [Symbol("n", 1, 9), torch.export.Dim("n", min=1, max=9)])
def test_derived_dimensions(n):
    f = lambda pairs, edges, gaps: (pairs.view(-1, 2).sum(1) * edges.diff())[1:] + gaps
    draw = lambda n: (torch.randn(2 * n), torch.randn(n + 1), torch.randn(n - 1))
    shapes = {"pairs": {0: 2 * n}, "edges": {0: n + 1}, "gaps": {0: n - 1}}
    compiled = func.compile(f, dynamic_shapes=shapes)
    for args in map(draw, (4, 2, 9)):
        assert_close(compiled(*args), f(*args))
    assert compiled.cache_size == 1
    assert "inputs: (f32[2*n], f32[n+1], f32[n-1])" in func.explain(compiled, *draw(3))
    with pytest.raises(plait.ShapeError, match="size 20, but has to be at most 18"):
        compiled(*draw(10))
    with pytest.raises(plait.ShapeError, match="n is both 3 and 2"):
        compiled(draw(3)[0], *draw(2)[1:])
    assert str(func.meta((2 * n + 1, 3)).shape[0]) == "2*n+1"


def test_dynamic_shapes_as_torch_export_groups_them():
    f = lambda x, *more, **named: x["a"] + sum(more) + named["last"]
    draw = lambda n: (({"a": torch.randn(n), "b": 2}, torch.randn(n), torch.randn(n)), {"last": torch.randn(n)})
    rows, (args, kwargs) = {0: torch.export.Dim("n")}, draw(3)
    collection = torch.export.ShapesCollection()
    for tensor in args[0]["a"], *args[1:], kwargs["last"]:
        collection[tensor] = rows
    for shapes in collection, {"x": {"a": rows, "b": None}, "more": (rows, rows), "named": {"last": rows}}:
        compiled = func.compile(f, dynamic_shapes=shapes)
        for some, named in (args, kwargs), draw(5), draw(0):
            assert_close(compiled(*some, **named), f(*some, **named))
        assert compiled.cache_size == 1
    assert "(f32[n], f32[n])" in func.explain(lambda *xs: sum(xs), *args[1:], dynamic_shapes=((rows, rows),))


def test_a_later_call_has_to_keep_to_the_range():
    compiled = func.compile(torch.sin, dynamic_shapes=({0: Symbol("n", max=4)},))
    compiled(torch.ones(4))
    with pytest.raises(plait.ShapeError, match="size 5, but has to be at most 4"):
        compiled(torch.ones(5))


SYMBOLIC = {
    "arithmetic": lambda x: x * (x.shape[0] ** 2 - x.numel() // 3 % 5),
    "floats": lambda x: x.sum() * (1 / x.size(0)) + x.sum(0) * x.shape[0] ** -0.5 - torch.sym_float(x.shape[0]),
    "weak": lambda x: (x.sum().half() * (x.shape[0] / 8), x.sum().int() * x.shape[0]),
    "factories": lambda x: torch.arange(x.shape[0]) + torch.ones(x.shape[0], x.shape[0]).tril(),
    "views": lambda x: x.view(x.shape[0] * 2, -1)[: x.shape[0]] + x.new_zeros(x.shape).flatten().sum(),
    "rounded": lambda x: torch.cat(
        [x[: math.ceil(x.shape[0] / 2)], x.new_ones(math.floor(x.shape[0] ** 0.5 * 1.7), 4)]
    ),
    "truncated": lambda x: x * torch.sym_int(4.5 - x.shape[0] * 1.1) + abs(x.shape[0] - 4),
    "float_branch": lambda x: x + 1 if x.shape[0] * 0.3 > 0.5 else x,
    "printed": lambda x: x + len(f"{x.shape[0]}") * 0,
    "fake_quantized": lambda x: torch.fake_quantize_per_channel_affine(
        x.T, torch.full((x.shape[0],), 0.1), torch.zeros(x.shape[0], dtype=torch.int32), 1, -8, 7
    ),
    "extremum": lambda x: x[: torch.sym_min(x.shape[0], 4)],
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_numbers_made_from_sizes_stay_symbolic(name):
    assert traces_of(SYMBOLIC[name], [3, 5, 8], dynamic_shapes=({0: "n"},)) == 1


@pytest.mark.parametrize(
    "options",
    [{"mode": mode} for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")]
    + [{"mode": "bilinear", "antialias": True}, {"mode": "bilinear", "recompute_scale_factor": True}],
    ids=str,
)
@pytest.mark.parametrize(
    "scale", [lambda h, w: 0.7, lambda h, w: (1.05, 2.1), lambda h, w: 9 / h, lambda h, w: (2, w / h + 0.5)]
)
def test_an_interpolation_scale_stays_symbolic(scale, options):
    f = lambda x: F.interpolate(x, scale_factor=scale(*x.shape[2:]), **options)
    compiled = func.compile(f, dynamic_shapes=({2: "h", 3: "w"},))
    for h, w in (5, 7), (9, 4), (23, 11):
        x = torch.randn(1, 2, h, w)
        assert_close(compiled(x), f(x))
    assert compiled.cache_size == 1


@pytest.mark.parametrize(
    "draw",
    [lambda x: F.dropout(x, 0.25), lambda x: torch.empty_like(x).bernoulli_(0.75), lambda x: x.bernoulli_(x * 0.75)],
)
def test_random_operators_stay_symbolic(draw):
    compiled = func.compile(draw, dynamic_shapes=({0: "n", 1: "m"},))
    for shape in (3, 4), (0, 2), (1, 1), (200, 100):
        kept = compiled(torch.ones(shape)) > 0
        assert kept.shape == shape
    assert abs(kept.float().mean() - 0.75) < 0.02
    assert compiled.cache_size == 1


def test_aliasing_is_guarded_only_where_a_write_shows_it():
    def f(x, write):
        x = x * 1
        flat, dense = x.T.reshape(-1), x.T.contiguous()
        write(flat, dense, x * 2)
        return x, flat, dense

    sizes, options = [3, 1, 5, 1], {"dynamic_shapes": ({0: "n"},)}
    assert traces_of(lambda x: f(x, lambda flat, dense, other: other.add_(1)), sizes, **options) == 1
    for write in lambda flat, *_: flat.add_(1), lambda _, dense, __: dense.add_(1):
        for order in sizes, sizes[1:]:
            assert traces_of(lambda x, write=write: f(x, write), order, **options) == 2


PINNING = {
    "len": lambda x: x * len(x),
    "math": lambda x: x * math.sqrt(x.shape[0]) + math.ceil(x.shape[0] / 2),
    "returned": lambda x: (x, x.shape[0], x.shape[0] / 2, x.shape[0] > 3, x.shape),
    "numpy": lambda x: x[:, 0] + torch.from_numpy(np.arange(x.shape[0])),
    "nelement": lambda x: x * x.nelement() + torch.numel(x) + x.T.contiguous().stride(0),
    "composite": lambda x: torch.cov(x.T),
    "as_scalar": lambda x: F.softplus(x, beta=x.shape[0] / 2),
    "dictionary": lambda x: x * {3: 1, 5: 2, 8: 3}[x.shape[0]],
}


@pytest.mark.parametrize("name", PINNING)
def test_code_that_needs_plain_numbers_never_goes_stale(name):
    traces_of(PINNING[name], [3, 5, 8, 5])


def test_a_branch_is_a_guard():
    f = lambda x: x + 1 if x.shape[0] > 3 and x.shape[0] % 2 == 0 else x - 1
    assert traces_of(f, [4, 6, 5, 7, 2, 0, 8], dynamic_shapes=({0: "n"},)) == 3
    report = func.explain(func.compile(f, dynamic_shapes=({0: Symbol("n", max=9)},)), torch.ones(6, 4))
    assert re.search(
        r"symbol: 0 <= n <= 9, now 6\nguard: 3 < n, from .*test_dynamic_shapes.py:\d+\nguard: \(n%2\) == 0,", report
    )
    assert "guard: n >= 2, from narrow at " in func.explain(
        lambda x: x.narrow(0, 0, 2), torch.ones(3), dynamic_shapes=[["n"]]
    )


def test_a_symbolic_bool_chooses_without_a_guard():
    def f(x):
        is_middle = (x.shape[0] > 2) & ~(x.shape[0] / 2 >= 2.5)
        return plait.where(is_middle, x, -x) + plait.cond(is_middle, lambda: x * 2, lambda: x * 0)

    compiled = plait.compile(f, dynamic_shapes=({0: "n"},))
    assert [compiled(plait.ones(n)).tolist()[0] for n in range(1, 7)] == [-1, -1, 3, 3, -1, -1]
    assert compiled.cache_size == 1


def test_sizes_that_change_become_symbolic():
    compiled = plait.compile(lambda x, y: x.sum(1)[:, None] * y.sum(0))
    for n, m, k in [(2, 2, 3), (4, 4, 3), (0, 0, 3), (7, 7, 3), (5, 6, 3), (1, 9, 3), (2, 3, 4), (6, 2, 8)]:
        assert compiled(plait.ones(n, k), plait.ones(m, 2)).tolist() == [[k * m] * 2] * n
    assert compiled.cache_size == 4


PRIVATE_NETWORKS = {
    "mlp": lambda: nn.Sequential(nn.Flatten(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 3)),
    "cnn": lambda: nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1), nn.GroupNorm(1, 2), nn.Tanh(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3)
    ),
}


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("name", PRIVATE_NETWORKS)
def test_poisson_sampling_needs_one_symbolic_trace(name, declared):
    net = PRIVATE_NETWORKS[name]()
    params = {name: each.detach() for name, each in net.named_parameters()}

    def step(library, params, xs, ys):
        loss = lambda params, x, y: F.cross_entropy(library.functional_call(net, params, x[None]), y[None])
        grads = library.vmap(library.grad(loss), (None, 0, 0))(params, xs, ys).values()
        norms = torch.stack([g.flatten(1).norm(dim=1) for g in grads]).norm(dim=0)
        return [torch.einsum("b,b...->...", (1 / (norms + 1e-6)).clamp(max=1), g) for g in grads]

    shapes = (None, {0: "n"}, {0: "n"}) if declared else None
    compiled = func.compile(lambda *args: step(func, *args), dynamic_shapes=shapes)
    plans = plait._core.count_plans()
    for n in [25, 1, 30, 0, *range(2, 50)] if name == "mlp" else [6, 0, 9, 1, 4]:
        xs, ys = torch.randn(n, 1, 4, 4), torch.randint(3, (n,))
        expected = step(torch.func, params, xs, ys) if n else [torch.zeros_like(each) for each in params.values()]
        assert_close(compiled(params, xs, ys), expected, rtol=1e-4, atol=1e-5)
    assert compiled.cache_size == (1 if declared else 2)
    assert plait._core.count_plans() - plans <= 3


def test_autograd_passes_through_a_symbolic_trace():
    w = torch.randn(4, requires_grad=True)
    f = lambda x: (x * w).sin().mean() / x.shape[0]
    compiled = func.compile(f)
    for n in [3, 5, 2, 7]:
        x = torch.randn(n, 4, requires_grad=True)
        assert_close(torch.autograd.grad(compiled(x), (x, w)), torch.autograd.grad(f(x), (x, w)))
    assert compiled.cache_size == 2


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize(("name", "longest"), [("transformer_encoder", 20), ("lstm", 5)])
def test_all_lengths_need_one_symbolic_trace(name, longest, declared):
    network = NETWORKS[name](8)
    module = network.module.requires_grad_(False)
    compiled = func.compile(module, dynamic_shapes={1: "length"} if declared else None)
    plans = plait._core.count_plans()
    for length in [longest // 2, *range(longest, 0, -1)]:
        inputs = network.draw(2, length)
        assert_close(compiled(*inputs), module(*inputs))
    assert compiled.cache_size == (1 if declared else 2)
    assert name == "lstm" or plait._core.count_plans() - plans <= 3
    report = func.explain(compiled, *inputs)
    assert "symbol: " in report
    assert report.count("guard: ") <= 1


def test_formatting_a_size_names_it_and_pins_nothing():
    seen = []
    report = plait.explain(lambda x: seen.append(f"{x.shape[0]}") or x, plait.ones(3), dynamic_shapes=({0: "n"},))
    assert seen == ["n"]
    assert "guard" not in report


@pytest.mark.parametrize("step", [2**31, 2**62, 2**63 - 1])
def test_a_slice_takes_any_step_through_a_symbolic_size(step):
    compiled = func.compile(lambda x: x[::step, 1::step] * 2, dynamic_shapes=({0: "n", 1: "m"},))
    for x in torch.randn(5, 3), torch.randn(8, 6):
        assert_close(compiled(x), 2 * x[:1, 1:2])
    assert compiled.cache_size == 1
