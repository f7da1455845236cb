#!/usr/bin/env python3
"""Say how far each compiled workload is from what the machine could do with the same work.

The arithmetic limit is the plan's operations at the rate of a large matrix product. The memory limit is reading the
arguments and writing the results at the rate of a copy of as many bytes.
"""

import argparse
import re
import statistics
import time

import libraries
import numpy as np
import torch
from workloads import WORKLOADS

import plait.torch


def seconds_per_call(function, *args):
    compiled = plait.torch.compile(function)
    compiled(*args)
    times, deadline = [], time.perf_counter() + 0.3
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        compiled(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="default: all")
    names = parser.parse_args().workloads or WORKLOADS

    side = 960
    matrices = [torch.randn(side, side, dtype=dtype) for dtype in (torch.float32, torch.float64)]
    rates = {a.dtype: 2 * side**3 / seconds_per_call(torch.matmul, a, a) for a in matrices}
    print(*(f"{dtype}: {rate / 1e9:.0f} GFLOP/s" for dtype, rate in rates.items()), sep=", ")

    lib = libraries.load("plait.compile")
    for name in names:
        function, args = WORKLOADS[name](lib, np.random.default_rng(0), 1.0)
        args = lib.tree_map(lib.constant, tuple(args))
        results = lib.leaves(lib.compile(function)(*args))
        operations = int(re.search(r"work: (\d+)", plait.torch.explain(function, *args))[1])
        half = sum(leaf.nbytes for leaf in [*lib.leaves(args), *results]) // 2
        limits = {
            "arithmetic": operations / rates[results[0].dtype],
            "memory": seconds_per_call(torch.neg, torch.ones(half // 4)),
        }
        bound = max(limits, key=limits.get)
        taken = seconds_per_call(function, *args)
        print(f"{name:26}{taken * 1e3:9.4f} ms {taken / limits[bound]:6.1f}x the {bound} limit", flush=True)


if __name__ == "__main__":
    main()
