#!/usr/bin/env python3
"""Time each family of operators, compiled by plait, beside eager PyTorch: forward and gradient, small and large.

A figure is plait's time over PyTorch's, so below 1 plait is faster. The results have to agree.
"""

import argparse
import os
import statistics
import sys
import time

import torch
import torch.nn.functional as F
from run import KEEP_PAGES

import plait.torch

# The side of a matrix. The other samples scale with it.
SIZES = {"small": 32, "large": 1024}


def normal(*shape):
    return torch.randn(shape)


def matrix(n):
    return (normal(n, n),)


def matrices(n):
    return normal(n, n), normal(n, n)


def positive(n):
    return (torch.rand(n, n) + 0.5,)


def with_rows(n):
    return normal(n, n), torch.randint(n, (n,))


def with_elements(n):
    return normal(n, n), torch.randint(n, (n, n))


def affine(n):
    return normal(n, n), normal(n), normal(n)


def images(n):
    return (normal(n // 32, 16, 32, 32),)


def filtered(n):
    return *images(n), normal(16, 16, 3, 3)


def system(n):
    """A well-conditioned positive definite matrix and right-hand sides, a quarter of the size."""
    a = normal(n // 4, n // 4)
    return a @ a.T / n + torch.eye(n // 4), normal(n // 4, 8)


def tall(n):
    return (normal(n // 2, n // 4),)


# family -> name -> (function, its arguments for a size)
CASES = {
    "elementwise": {
        "add": (torch.add, matrices),
        "mul, broadcast": (torch.mul, lambda n: (normal(n, n), normal(n))),
        "div": (torch.div, lambda n: matrix(n) + positive(n)),
        "pow": (lambda x: x**1.7, positive),
        "exp": (torch.exp, matrix),
        "log": (torch.log, positive),
        "sqrt": (torch.sqrt, positive),
        "sin": (torch.sin, matrix),
        "tanh": (torch.tanh, matrix),
        "erf": (torch.erf, matrix),
        "lgamma": (torch.lgamma, positive),
        "clamp": (lambda x: x.clamp(-1, 1), matrix),
        "where": (lambda x, y: torch.where(x > 0, x, y), matrices),
        "logaddexp": (torch.logaddexp, matrices),
    },
    "reductions": {
        "sum": (torch.sum, positive),
        "sum, rows": (lambda x: x.sum(1), matrix),
        "mean, columns": (lambda x: x.mean(0), matrix),
        "amax": (lambda x: x.amax(1), matrix),
        "max, with positions": (lambda x: x.max(1), matrix),
        "argmax": (lambda x: x.argmax(1), matrix),
        "prod": (lambda x: x.prod(1), lambda n: (1 + normal(n, n) / n,)),
        "var": (lambda x: x.var(1), matrix),
        "norm": (lambda x: x.norm(dim=1), matrix),
        "logsumexp": (lambda x: x.logsumexp(1), matrix),
        "cumsum": (lambda x: x.cumsum(1), matrix),
        "cumprod": (lambda x: x.cumprod(1), lambda n: (1 + normal(n, n) / n,)),
        "sort": (lambda x: x.sort(stable=True)[0], matrix),
        "topk": (lambda x: x.topk(5)[0], matrix),
    },
    "movement": {
        "transpose, copied": (lambda x: x.T.contiguous(), matrix),
        "cat": (lambda x, y: torch.cat([x, y], 1), matrices),
        "stack": (lambda x, y: torch.stack([x, y], -1), matrices),
        "flip": (lambda x: x.flip(1), matrix),
        "roll": (lambda x: x.roll(3, 1), matrix),
        "repeat": (lambda x: x.repeat(2, 1), matrix),
        "tril": (torch.tril, matrix),
        "pad": (lambda x: F.pad(x, (1, 1, 1, 1), "reflect"), images),
    },
    "indexing": {
        "rows": (lambda x, i: x[i], with_rows),
        "index_select, columns": (lambda x, i: x.index_select(1, i), with_rows),
        "gather": (lambda x, i: x.gather(1, i), with_elements),
        "scatter_add": (lambda x, i: x.scatter_add(1, i, x), with_elements),
        "index_add": (lambda x, i: x.index_add(0, i, x), with_rows),
        "masked_fill": (torch.masked_fill, lambda n: (normal(n, n), normal(n, n) > 0, normal())),
        "embedding": (lambda table, i: F.embedding(i, table), with_rows),
    },
    "products": {
        "matmul": (torch.matmul, matrices),
        "mv": (torch.mv, lambda n: (normal(n, n), normal(n))),
        "bmm": (torch.bmm, lambda n: (normal(n // 8, 32, 32), normal(n // 8, 32, 32))),
        "einsum": (lambda x, y: torch.einsum("ij,ij->i", x, y), matrices),
        "outer": (torch.outer, lambda n: (normal(n), normal(n))),
        "cdist": (torch.cdist, lambda n: (normal(n, 16), normal(n, 16))),
    },
    "nn": {
        "linear": (F.linear, lambda n: (*matrices(n), normal(n))),
        "relu": (F.relu, matrix),
        "gelu": (F.gelu, matrix),
        "softmax": (lambda x: x.softmax(-1), matrix),
        "cross_entropy": (F.cross_entropy, with_rows),
        "mse_loss": (F.mse_loss, matrices),
        "layer_norm": (lambda x, w, b: F.layer_norm(x, w.shape, w, b), affine),
        "batch_norm": (lambda x: F.batch_norm(x, None, None, training=True), images),
        "group_norm": (lambda x: F.group_norm(x, 4), images),
        "conv2d": (lambda x, w: F.conv2d(x, w, padding=1), filtered),
        "conv_transpose2d": (lambda x, w: F.conv_transpose2d(x, w, stride=2), filtered),
        "max_pool2d": (lambda x: F.max_pool2d(x, 2), images),
        "avg_pool2d": (lambda x: F.avg_pool2d(x, 2), images),
        "interpolate": (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), images),
        "attention": (F.scaled_dot_product_attention, lambda n: tuple(normal(3, 2, 4, n // 4, 32))),
    },
    "linalg": {
        "solve": (torch.linalg.solve, system),
        "solve_triangular": (lambda a, b: torch.linalg.solve_triangular(a, b, upper=True), system),
        "inv": (torch.linalg.inv, lambda n: system(n)[:1]),
        "slogdet": (lambda a: torch.linalg.slogdet(a)[1], lambda n: system(n)[:1]),
        "cholesky": (torch.linalg.cholesky, lambda n: system(n)[:1]),
        "qr": (lambda a: torch.linalg.qr(a)[1].square(), tall),
        # One value's gradient is ill-conditioned beside a close neighbour, so these sum over the spectrum.
        "eigvalsh": (lambda a: torch.linalg.eigvalsh(a).log().sum(), lambda n: system(n)[:1]),
        "svdvals": (lambda a: torch.linalg.svdvals(a).sum(), tall),
        "matrix_exp": (torch.matrix_exp, lambda n: system(n)[:1]),
    },
    "fft": {
        "fft": (lambda x: torch.view_as_real(torch.fft.fft(x)), matrix),
        "rfft": (lambda x: torch.view_as_real(torch.fft.rfft(x)), matrix),
        "rfft2, irfft2": (lambda x: torch.fft.irfft2(torch.fft.rfft2(x)), matrix),
    },
}


def first(result):
    return result[0] if isinstance(result, tuple) else result


def gradient_by_autograd(function):
    def run(cotangent, *args):
        args = [x.detach().requires_grad_(x.is_floating_point()) for x in args]
        return torch.autograd.grad(first(function(*args)), [x for x in args if x.requires_grad], cotangent)

    return run


def gradient_by_plait(function):
    def run(cotangent, *args):
        floats = tuple(i for i, x in enumerate(args) if x.is_floating_point())
        return plait.torch.grad(lambda *xs: (first(function(*xs)) * cotangent).sum(), floats)(*args)

    return run


def seconds(function, args, budget):
    times, deadline = [], time.perf_counter() + budget
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def agree(got, expected):
    pairs = zip(*(y if isinstance(y, tuple) else (y,) for y in (got, expected)), strict=True)
    return all((a.double() - b.double()).norm() <= 2e-3 * b.double().norm() for a, b in pairs)


def compare(ours, theirs, args, budget):
    """plait's seconds and PyTorch's."""
    compiled = plait.torch.compile(ours)
    if not agree(compiled(*args), theirs(*args)):
        raise ArithmeticError("the results differ")
    return seconds(compiled, args, budget), seconds(theirs, args, budget)


def measure(function, draw, budget):
    """Yields the name of a column with its two times."""
    for size, n in SIZES.items():
        torch.manual_seed(0)
        args = draw(n)
        yield size, compare(function, function, args, budget)
        if (result := first(function(*args))).is_floating_point():
            args = (normal(*result.shape), *args)
            yield f"{size} gradient", compare(gradient_by_plait(function), gradient_by_autograd(function), args, budget)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="families or operators; default: all")
    parser.add_argument("--seconds", type=float, default=0.05, help="timing budget for each figure")
    parser.add_argument("--worst", type=float, default=float("inf"), help="fail if a figure is above this")
    options = parser.parse_args()
    if not KEEP_PAGES.items() <= os.environ.items():  # Otherwise PyTorch's time would be mostly page faults.
        os.execve(sys.executable, sys.orig_argv, os.environ | KEEP_PAGES)

    columns = [f"{size}{mode}" for size in SIZES for mode in ("", " gradient")]
    ratios = {}
    for family, cases in CASES.items():
        chosen = {name: case for name, case in cases.items() if not options.names or {family, name} & {*options.names}}
        if chosen:
            print(f"{family:24}" + "".join(f"{column:>22}" for column in columns))
        for name, (function, draw) in chosen.items():
            print(f"  {name:22}", end="", flush=True)
            times = dict(measure(function, draw, options.seconds))
            ratios |= {f"{name} ({column})": ours / theirs for column, (ours, theirs) in times.items()}
            cells = {column: f"{ours * 1e6:.1f} us {ours / theirs:5.2f}x" for column, (ours, theirs) in times.items()}
            print("".join(f"{cells.get(column, ''):>22}" for column in columns), flush=True)
    if not ratios:
        parser.error(f"no family or operator is called {' or '.join(options.names)}")

    worst = sorted(ratios, key=ratios.get, reverse=True)
    print(f"geomean {statistics.geometric_mean(ratios.values()):.2f}x over {len(ratios)} figures; the worst:")
    print(*(f"  {ratios[name]:5.2f}x {name}" for name in worst[:10]), sep="\n")
    sys.exit(ratios[worst[0]] > options.worst)


if __name__ == "__main__":
    main()
