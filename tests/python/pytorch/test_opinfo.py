"""PyTorch's OpInfo database: which operators run as host callbacks, and a seeded slice of `make conformance`."""

import random
import re
import subprocess
import sys
import warnings

import pytest
import torch
from packages.commands import ROOT
from torch.testing._internal.common_methods_invocations import op_db

import plait.torch as func
from plait.torch import _foreign

# Their results are sparse, or of a dtype that plait lacks, or they need a GPU.
UNSUPPORTED = r"chalf|hash_tensor|to_sparse|sparse\..*|jiterator_.*"
# The first draws under vmap's default randomness, which is an error. The second has samples of millions of elements.
NOT_IN_THE_SLICE = r"nn\.functional\.rrelu|grid_sampler_3d"
ALWAYS_IN_THE_SLICE = ["msort", "cov", "_segment_reduce.lengths", "stft", "geqrf"]
# PyTorch gives the 2-norm a second derivative at 0, where test_derivatives.py shows that differences diverge.
PYTORCH_IS_WRONG = {"linalg.norm.subgradients_at_zero"}
# The first reads the memory around its argument.
NOT_SURVEYED = "as_strided.partial_views", "grid_sampler_3d"

OPS = [op for op in op_db if not re.fullmatch(UNSUPPORTED, op.name)]


@pytest.mark.parametrize(("dtype", "seed", "count"), [("float64", 0, 60), ("float32", 1, 20), ("complex128", 2, 20)])
def test_a_slice_passes(dtype, seed, count):
    names = [
        op.full_name
        for op in OPS
        if op.supports_dtype(getattr(torch, dtype), "cpu") and not re.fullmatch(NOT_IN_THE_SLICE, op.name)
    ]
    chosen = ",".join({*random.Random(seed).sample(names, count), *ALWAYS_IN_THE_SLICE} - PYTORCH_IS_WRONG)
    options = ["--impl", "plait.torch", "--ops", chosen, "--dtype", dtype, "--seed", str(seed), "--at-least", "100"]
    run = subprocess.run([sys.executable, ROOT / "conformance/opinfo.py", *options], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr[-2000:]


def some_samples(op):
    dtypes = [each for each in (torch.float32, torch.int64, torch.complex64) if op.supports_dtype(each, "cpu")]
    samples = list(op.sample_inputs("cpu", dtypes[0])) if dtypes else []
    return random.Random(0).sample(samples, min(len(samples), 2))


def test_the_list_of_host_callbacks_is_true():
    """Each operator runs on a few samples, and so do the samplers that the database lacks."""
    samplers = torch.poisson, torch._standard_gamma, torch._sample_dirichlet, lambda x: torch.binomial(x.ceil(), x)
    torch.set_default_dtype(torch.float32)
    _foreign._warn_once.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for op in (op for op in OPS if op.full_name not in NOT_SURVEYED):
            for sample in some_samples(op):
                func.functionalize(op.op)(sample.input, *sample.args, **sample.kwargs)
        for sampler in samplers:
            func.vmap(sampler, randomness="different")(torch.rand(2, 2))
    found = {name for each in caught for name in re.findall(r"plait\.torch runs (aten\.\w+)", str(each.message))}

    section = (ROOT / "docs/operators.md").read_text().split("## Host callbacks")[1].split("\n## ")[0]
    assert found == set(re.findall(r"`(aten\.\w+)`", section))
    assert len(found) <= 15
