#!/usr/bin/env python3
"""Time the first call of graphs of 1,000 to 100,000 nodes, with an empty cache."""

import os
import tempfile
import time

import plait

SIZES = (1_000, 10_000, 100_000)


def chain(nodes):
    def function(x):
        for step in range(nodes // 5):
            x = plait.tanh(x * (1 + step / nodes)) + x
        return x

    return function


def recurrence_gradient(nodes):
    def final_state(x):
        for step in range(nodes // 18):
            x = plait.tanh(x * (1 + step / nodes)) + 0.1 * x
        return x

    return plait.vmap(plait.grad(final_state))


def first_call(function):
    start = time.perf_counter()
    plait.compile(function)(plait.linspace(0, 1, 1024))
    return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as os.environ["PLAIT_CACHE_DIR"]:
        for build in (chain, recurrence_gradient):
            print(f"{build.__name__:20}", *(f"{nodes:,}: {first_call(build(nodes)):.2f} s " for nodes in SIZES))


if __name__ == "__main__":
    main()
