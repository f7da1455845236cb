"""The neural-network operators as ATen spells them. Each is a few lines on top of an operator with rows of its own."""

import math
from functools import partial

import torch

from ..table import COMPLEX, given, index, invalid, op, permutation, positive, t, uniform

X, WEIGHT = t(2, 3), positive(3).constant()
PROBABILITY = uniform(0.1, 0.9, 2, 3)
MEAN, VARIANCE = t(2).constant(), positive(2).constant()
EVERY = [True, True, True]


def aten(name, *args, **kwargs):
    return op(f"aten.{name}", *args, brief=True, **kwargs)


def backward(name, *args, **kwargs):
    """PyTorch cannot differentiate all of its own backward operators, so these rows test values."""
    return aten(name, *(x.constant() if hasattr(x, "constant") else x for x in args), **kwargs)


def image(dims, size=3):
    return t(1, 2, *[size] * dims)


def layer_norm_backward(lib, g, x, w, b):
    _, mean, rstd = lib.native_layer_norm(x, [3], w, b, 0.1)
    return lib.aten.native_layer_norm_backward(g, x, [3], mean, rstd, w, b, EVERY)


def group_norm_backward(lib, g, x, w):
    _, mean, rstd = lib.native_group_norm(x, w, None, 1, 4, 2, 2, 0.1)
    return lib.aten.native_group_norm_backward(g, x, mean, rstd, w, 1, 4, 2, 2, EVERY)


def batch_norm_backward(lib, g, x, w, mean, variance, *, train):
    _, *saved = lib.native_batch_norm(x, w, None, mean.clone(), variance.clone(), train, 0.1, 0.1)
    return lib.aten.native_batch_norm_backward(g, x, w, mean, variance, *saved, train, 0.1, EVERY)


def nll_loss_backward(lib, g, x, target, weight, *, name):
    _, total = getattr(lib.aten, f"{name}_forward")(x, target, weight, 1, 0)
    return getattr(lib.aten, f"{name}_backward")(g, x, target, weight, 1, 0, total)


def cdist_backward(lib, g, a, b):
    return lib.aten._cdist_backward(g, a, b, 3.0, lib.cdist(a, b, 3.0))


def checked_info(lib, info):
    lib.aten._linalg_check_errors(info, "f", is_matrix=False)
    return info + 1


def resizings():
    for dims, linear in enumerate(["linear", "bilinear", "trilinear"], start=1):
        yield f"upsample_nearest{dims}d", dims, ()
        yield f"_upsample_nearest_exact{dims}d", dims, ()
        yield f"upsample_{linear}{dims}d", dims, (True,)
    for name in ("upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa", "_upsample_lanczos2d_aa"):
        yield name, 2, (False,)


def spatial_rows():
    for name, dims, flag in resizings():
        yield aten(name, image(dims), [2] * dims, *flag)
        yield backward(f"{name}_backward", image(dims, 2), [2] * dims, [1, 2, *[3] * dims], *flag)
    for dims in (1, 2, 3):
        yield aten(f"adaptive_max_pool{dims}d", image(dims), [2] * dims)
        for name in (f"reflection_pad{dims}d", f"replication_pad{dims}d"):
            yield aten(name, image(dims, 2), [1, 0] * dims)
            yield backward(f"{name}_backward", image(dims), image(dims, 2), [1, 0] * dims)
    for dims in (2, 3):
        ones, twos, zeros = [1] * dims, [2] * dims, [0] * dims
        x, g, indices = image(dims), image(dims, 2), permutation(1, 2, *twos)
        grid = uniform(-1.2, 1.2, 1, *twos, dims)
        yield backward(f"max_pool{dims}d_with_indices_backward", g, x, twos, ones, zeros, ones, False, indices)
        yield backward(f"avg_pool{dims}d_backward", g, x, twos, ones, zeros, False, True, None)
        yield backward(f"adaptive_max_pool{dims}d_backward", g, x, indices)
        yield aten(f"_adaptive_avg_pool{dims}d", x, twos)
        yield backward(f"_adaptive_avg_pool{dims}d_backward", g, x)
        samples = uniform(0, 1, 1, 2, dims).constant()
        yield aten(f"fractional_max_pool{dims}d", image(dims, 6), twos, [3] * dims, samples)
        yield aten(f"grid_sampler_{dims}d", x, grid, 0, 1, False)
        yield backward(f"grid_sampler_{dims}d_backward", g, x, grid, 0, 0, True, [True, True])


ROWS = [
    *spatial_rows(),
    aten("constant_pad_nd", X, [1, -1], 2),
    aten("upsample_bilinear2d", image(2), None, False, [1.5, 0.75]),
    aten("convolution", t(1, 2, 3), t(2, 1, 2), t(2), [2], [1], [1], True, [1], 2),
    op("aten.convolution_backward", t(1, 3, 2), t(1, 2, 3), t(3, 2, 2), [3], [1], [0], [1], False, [0], 1, EVERY),
    aten("embedding", t(3, 2), index(3, 4), 1, True, kink=True),
    backward("embedding_dense_backward", t(4, 2), index(3, 4), 3, 1, True),
    aten("_scaled_dot_product_flash_attention_for_cpu", t(1, 2, 2, 3), t(1, 1, 4, 3), t(1, 1, 4, 3), is_causal=True),
    aten("elu", X, 0.5, 2.0, 3.0),
    aten("_softmax", X, 1, False),
    aten("_log_softmax", X, 0, False),
    aten("_safe_softmax", given([[-math.inf, -math.inf], [0.0, 1.0]]), 1),
    aten("log_sigmoid", X),
    aten("mse_loss", X, X, 0),
    aten("smooth_l1_loss", X, X, 1, 0.5),
    aten("huber_loss", X, X, 2, 0.5),
    aten("soft_margin_loss", X, X.constant(), 2),
    aten("binary_cross_entropy", PROBABILITY, PROBABILITY, WEIGHT, 0),
    aten("binary_cross_entropy_with_logits", X, PROBABILITY, None, WEIGHT, 2),
    aten("nll_loss_forward", X, index(3, 2), WEIGHT, 2, 0),
    aten("nll_loss2d_forward", t(2, 3, 1, 2), index(3, 2, 1, 2), None, 0, 0),
    backward("threshold_backward", X, X, 0.2),
    backward("hardtanh_backward", X, X, -0.5, 0.5),
    backward("leaky_relu_backward", X, X, 0.2, False),
    backward("hardsigmoid_backward", X.to(torch.float32), uniform(-5, 5, 2, 3).to(torch.float32)),
    backward("hardswish_backward", X, uniform(-5, 5, 2, 3)),
    backward("hardshrink_backward", X, X, 0.5),
    backward("softshrink_backward", X, X, 0.5),
    backward("elu_backward", X, 0.5, 2.0, 3.0, False, X),
    backward("elu_backward", X, 0.5, 2.0, 3.0, True, X),
    op("aten.gelu_backward", X, X, approximate="tanh"),
    backward("silu_backward", X, X),
    backward("mish_backward", X, X),
    backward("glu_backward", t(1, 3), X, 0),
    backward("softplus_backward", X, X, 2.0, 1.0),
    backward(
        "log_sigmoid_backward",
        *(X, X),
        call=lambda lib, g, x: lib.aten.log_sigmoid_backward(g, x, (-x.abs()).exp()),
    ),
    aten("sigmoid_backward", X, X, dtypes=COMPLEX),
    aten("tanh_backward", X, X, dtypes=COMPLEX),
    aten("_softmax_backward_data", X, PROBABILITY, 1, torch.float64),
    aten("_log_softmax_backward_data", X, X, 0, torch.float64),
    backward("mse_loss_backward", t(), X, X, 1),
    backward("smooth_l1_loss_backward", X, X, X, 0, 0.5),
    backward("huber_loss_backward", t(), X, X, 2, 0.5),
    backward("soft_margin_loss_backward", t(), X, X, 1),
    backward("binary_cross_entropy_backward", t(), PROBABILITY, PROBABILITY, WEIGHT, 1),
    backward("nll_loss_backward", t(), X, given([1, 0]), WEIGHT, call=partial(nll_loss_backward, name="nll_loss")),
    backward(
        "nll_loss2d_backward",
        *(t(), t(1, 3, 1, 2), given([[[1, 2]]]), WEIGHT),
        call=partial(nll_loss_backward, name="nll_loss2d"),
    ),
    backward("_cdist_backward", t(2, 2, 4), X, t(2, 4, 3), call=cdist_backward),
    op("aten.native_layer_norm_backward", X, X, t(3), t(3), call=layer_norm_backward, brief=True),
    backward("native_group_norm_backward", t(1, 4, 2), t(1, 4, 2), t(4), call=group_norm_backward),
    *(
        aten(
            "native_batch_norm_backward",
            t(4, 2),
            t(4, 2),
            t(2),
            MEAN,
            VARIANCE,
            call=partial(batch_norm_backward, train=train),
        )
        for train in (True, False)
    ),
    invalid("aten.mse_loss", X, X, 3, error="ValueError: reduction"),
    invalid("aten.silu_backward", t(4), X, error="ShapeError: grad_output"),
    aten("sort", t(2, 3), 0, True),
    aten("argsort", t(2, 3)),
    aten("mode", t(2, 3)),
    invalid("aten._linalg_check_errors", given([0, 2]), call=checked_info, error="LinAlgError: for f: its pivot 2"),
    aten("_linalg_check_errors", given([0]).to(torch.int32), call=checked_info),
]
