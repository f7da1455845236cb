"""The neural-network operators on seeded random settings, and at the extremes where a tolerance would hide a fault."""

import math
import random

import pytest
import torch
import torch.nn.functional as F

import plait.torch as func

DRAWS = 25


def image(rng, dims, channels=2, longest=7):
    return torch.randn(1, channels, *(rng.randint(1, longest) for _ in range(dims)), dtype=torch.float64)


def integers(rng, count, low, high):
    return tuple(rng.randint(low, high) for _ in range(count))


def convolution(rng):
    dims, groups, transposed = rng.randint(1, 2), rng.randint(1, 2), rng.random() < 0.5
    weight = torch.randn(2, 2 // groups, *integers(rng, dims, 1, 3), dtype=torch.float64)
    settings = {name: integers(rng, dims, 1, 3) for name in ("stride", "dilation")}
    settings |= {"padding": integers(rng, dims, 0, 2), "groups": groups}
    if transposed:
        settings["output_padding"] = tuple(rng.randrange(stride) for stride in settings["stride"])
    return f"conv{'_transpose' * transposed}{dims}d", (image(rng, dims), weight), settings


def pooling(rng):
    kind, kernel = rng.choice(["max", "avg"]), integers(rng, 2, 1, 4)
    settings = {"kernel_size": kernel, "stride": integers(rng, 2, 1, 3), "ceil_mode": rng.random() < 0.5}
    settings["padding"] = tuple(rng.randint(0, size // 2) for size in kernel)
    if kind == "avg":
        return "avg_pool2d", (image(rng, 2),), settings | {"count_include_pad": rng.random() < 0.5}
    with_ties = image(rng, 2).round()
    return "max_pool2d", (with_ties,), settings


def adaptive_pooling(rng):
    name = rng.choice(["adaptive_avg_pool2d", "adaptive_max_pool2d"])
    return name, (image(rng, 2).round(),), {"output_size": integers(rng, 2, 1, 8)}


def padding(rng):
    mode = rng.choice(["constant", "reflect", "replicate", "circular"])
    return "pad", (image(rng, 2),), {"pad": integers(rng, 4, -1, 3), "mode": mode}


def interpolation(rng):
    settings = {"mode": rng.choice(["nearest", "nearest-exact", "area", "bilinear", "bicubic", "lanczos"])}
    if settings["mode"] in ("bilinear", "bicubic"):
        settings |= {"align_corners": rng.random() < 0.5, "antialias": rng.random() < 0.5}
    if settings["mode"] == "lanczos":
        settings["antialias"] = True
    if rng.random() < 0.5:
        return "interpolate", (image(rng, 2, longest=12),), settings | {"size": integers(rng, 2, 2, 14)}
    factors = tuple(rng.choice([0.3, 0.5, 0.7, 1.5, 1.7, 2.0, 3.0]) for _ in range(2))
    return (
        "interpolate",
        (torch.randn(1, 2, *integers(rng, 2, 7, 12), dtype=torch.float64),),
        settings | {"scale_factor": factors},
    )


def grid_sampling(rng):
    settings = {
        "mode": rng.choice(["bilinear", "nearest", "bicubic"]),
        "padding_mode": rng.choice(["zeros", "border", "reflection"]),
        "align_corners": rng.random() < 0.5,
    }
    return "grid_sample", (image(rng, 2), 2 * torch.randn(1, 3, 4, 2, dtype=torch.float64)), settings


@pytest.mark.parametrize("draw", [convolution, pooling, adaptive_pooling, padding, interpolation, grid_sampling])
def test_random_settings_match_pytorch(draw):
    rng = random.Random(0)
    torch.manual_seed(0)
    compared = 0
    while compared < DRAWS:
        name, tensors, settings = draw(rng)
        f = lambda *xs: getattr(F, name)(*xs, **settings)  # noqa: B023
        leaves = [x.clone().requires_grad_() for x in tensors]
        try:
            expected = f(*leaves)
        except RuntimeError:
            continue  # The settings do not fit the size.
        cotangent = torch.randn_like(expected)
        result, pull_back = func.vjp(f, *tensors)
        torch.testing.assert_close(
            (result, *pull_back(cotangent)),
            (expected, *torch.autograd.grad(expected, leaves, cotangent)),
            msg=lambda found: f"{name} of {list(tensors[0].shape)} with {settings}: {found}",  # noqa: B023
        )
        compared += 1


@pytest.mark.parametrize("outer", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("inner", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("loss", [F.binary_cross_entropy_with_logits, F.soft_margin_loss])
def test_curvature_at_large_logits_is_accurate(loss, inner, outer):
    logits = torch.tensor([-1000.0, -80.0, -30.0, 0.0, 30.0, 80.0, 1000.0])
    tail = (-logits.double().abs()).exp()
    hessian = outer(inner(lambda x: loss(x, torch.ones(7), reduction="sum")))(logits)
    torch.testing.assert_close(hessian, (tail / (1 + tail) ** 2).float().diag(), rtol=1e-5, atol=0)


def test_half_precision_accumulates_in_float32():
    ones = torch.ones(1, 1, 4096, dtype=torch.bfloat16)
    results = func.vmap(lambda x: (F.conv1d(x, ones), F.adaptive_avg_pool1d(x, 1), F.mse_loss(x, x - 1)))(ones)
    assert [y.item() for y in results] == [4096, 1, 1]


def test_a_masked_attention_row_has_no_gradient():
    query, allowed = torch.randn(2, 3), torch.tensor([[0.0, -math.inf], [-math.inf, -math.inf]])
    gradient = func.grad(lambda q: F.scaled_dot_product_attention(q, query, query, allowed).sum())(query)
    torch.testing.assert_close(gradient, torch.zeros(2, 3))


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: F.conv2d(x, torch.ones(2, 2, 3, 3), padding=1),
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.adaptive_avg_pool2d(x, 3),
        lambda x: F.interpolate(x, scale_factor=1.5, mode="bicubic"),
        lambda x: F.grid_sample(x, x.movedim(1, -1), align_corners=False),
    ],
)
def test_the_graph_does_not_grow_with_the_images(layer):
    gradients = func.vmap(func.grad(lambda x: layer(x[None]).square().sum()))
    small, large = (func.trace(gradients, torch.randn(n, 2, n, n)).count("\n") for n in (8, 32))
    assert small == large


def test_backward_operators_work_without_grad_mode():
    """That is how a custom backward calls them."""
    backward = torch.no_grad(lambda g, x: torch.ops.aten.gelu_backward(g, x))
    cotangents, xs = torch.randn(2, 3, 4)
    torch.testing.assert_close(func.vmap(backward)(cotangents, xs), backward(cotangents, xs))


def test_chunked_linear_cross_entropy_has_a_tangent():
    x, tangent, weight, target = torch.randn(4, 3), torch.randn(4, 3), torch.randn(5, 3), torch.arange(4)
    options = torch.nn.LinearCrossEntropyOptions()
    chunked = lambda x: F.linear_cross_entropy(x, weight, target, reduction="none", options=options)
    plain = lambda x: F.cross_entropy(x @ weight.T, target, reduction="none")
    torch.testing.assert_close(func.jvp(chunked, (x,), (tangent,)), torch.autograd.functional.jvp(plain, x, tangent))
