"""The benchmark's workloads: their results, and the memory that their plans take."""

import re

import libraries
import numpy as np
import pytest
import torch
import variations
import workloads

import plait.torch

COMPILED, REFERENCE = libraries.load("plait.compile"), libraries.load("torch.func")


def build(workload, lib, scale):
    function, args = workload(lib, np.random.default_rng(0), scale)
    return function, lib.tree_map(lib.constant, tuple(args))


@pytest.mark.parametrize("name", variations.WORKLOADS)
def test_other_spellings_agree_with_torch_func_in_float64(name):
    def widened(tensor):
        return tensor.double() if tensor.is_floating_point() else tensor

    function, args = build(variations.WORKLOADS[name], COMPILED, 0.2)
    reference, _ = build(variations.WORKLOADS[name], REFERENCE, 0.2)
    args = COMPILED.tree_map(widened, args)
    torch.testing.assert_close(plait.torch.compile(function)(*args), reference(*args))


@pytest.mark.parametrize("name", ["dpsgd_mlp", "dpsgd_cnn", "dpsgd_transformer", "pinn_step"])
def test_working_memory_does_not_grow_with_the_batch(name):
    def workspace(scale):
        function, args = build(workloads.WORKLOADS[name], COMPILED, scale)
        return sum(map(int, re.findall(r"workspace: (\d+)", plait.torch.explain(function, *args))))

    assert workspace(256) <= 1.1 * workspace(64)
