"""Small networks, and the work that an optimized graph does."""

import math
import re
from itertools import pairwise
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch.utils import _pytree as pytree

import plait.torch as func

VIEWS = {"broadcast", "transpose", "reshape", "slice", "diagonal", "windows", "zeros"}
NODE = re.compile(r"%(\d+): \w+\[([\d,]*)\] = (\w+)\((.*)\)")


def work(function, *args):
    """The elements of the largest tensor that the optimized graph computes, and the multiply-adds of its products."""
    graph = func.explain(function, *args).split("\nplan\n")[0]
    shapes = {
        name: [int(n) for n in shape.split(",") if n] for name, shape in re.findall(r"%(\d+): \w+\[([\d,]*)\]", graph)
    }
    largest = multiply_adds = 0
    for name, _, primitive, arguments in NODE.findall(graph):
        if primitive not in VIEWS:
            largest = max(largest, math.prod(shapes[name]))
        if primitive == "contract":
            operands = [shapes[operand] for operand in re.findall(r"%(\d+)", arguments)]
            labels = [side.split(", ") for side in re.findall(r"(?:left|right)=\[(.*?)\]", arguments)]
            extents = dict(zip(labels[0] + labels[1], operands[0] + operands[1], strict=True))
            multiply_adds += math.prod(extents.values())
    return SimpleNamespace(largest=largest, multiply_adds=multiply_adds)


def check(build, *args):
    """Compares `build(plait.torch)`, compiled, with `build(torch.func)` in float64, and gives its work."""
    wide = pytree.tree_map(lambda x: x.double() if x.is_floating_point() else x, args)
    expected = pytree.tree_leaves(build(torch.func)(*wide))
    actual = pytree.tree_leaves(func.compile(build(func))(*args))
    scale = max(theirs.abs().max().item() for theirs in expected)
    for ours, theirs in zip(actual, expected, strict=True):
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=2e-5 * scale)
    return work(build(func), *args)


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(math.prod(shape) + len(shape)))


def layers(*widths):
    return [(normal(q, p) / p**0.5, normal(q) / 10) for p, q in pairwise(widths)]


def mlp(params, x, activation=torch.tanh):
    for weight, bias in params[:-1]:
        x = activation(F.linear(x, weight, bias))
    return F.linear(x, *params[-1])


def spellings(**functions):
    return pytest.mark.parametrize("spelling", functions.values(), ids=functions)
