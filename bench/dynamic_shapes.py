"""Compare one symbolic trace with a trace for each size: DP-SGD under Poisson sampling, and a transformer."""

import statistics
import time

import numpy as np
import torch
from compare_onnx import build

import plait
import plait.torch as func

CALLS = 7


def seconds(function, args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def compare(name, function, calls):
    dynamic = func.compile(function)
    plans = plait._core.count_plans()
    first = [seconds(dynamic, args) for args in calls]
    plans = plait._core.count_plans() - plans
    steady, static = [], []
    for args in calls:
        fixed = func.compile(function)
        fixed(*args)
        pairs = [(seconds(dynamic, args), seconds(fixed, args)) for _ in range(CALLS)]
        steady.append(min(each for each, _ in pairs))
        static.append(min(each for _, each in pairs))
    print(
        f"{name}: {len(calls)} sizes, {dynamic.cache_size} traces, {plans} plans, "
        f"{sum(steady) / sum(static):.2f} of the static time ({1000 * statistics.mean(static):.2f} ms); "
        f"the first call at a size takes {1000 * statistics.median(first):.2f} ms"
    )


def main():
    step, (params, xs, ys) = build("dpsgd_mlp", "plait.torch", 2)
    sizes = np.random.default_rng(0).permutation([0, *range(104, 153)])
    compare("DP-SGD", step, [(params, xs[:n], ys[:n]) for n in sizes])

    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True).requires_grad_(False)
    compare("Transformer", layer, [(torch.randn(8, length, 128),) for length in range(16, 136, 6)])


if __name__ == "__main__":
    main()
