"""Imports the libraries that the arguments name, in that order, and has each do what could clash with plait."""

import os
import sys
import tempfile
from pathlib import Path


def use_plait():
    import plait

    x = plait.linspace(0, 1, 1 << 18, dtype=plait.float64)
    slopes = plait.compile(plait.vmap(plait.grad(plait.tan)))(x)
    assert plait.allclose(slopes, 1 / x.cos() ** 2)
    matrices = plait.randn(4, 80, 80, dtype=plait.float64)
    u, s, vh = plait.linalg.svd(matrices)
    assert plait.allclose(u * s[:, None] @ vh, matrices)


def use_torch():
    import torch

    assert torch.ones(1 << 20).log().sum() == 0
    assert torch.allclose(torch.linalg.inv(2 * torch.eye(80)), torch.eye(80) / 2)


def use_scipy():
    import numpy as np
    import scipy.linalg

    assert np.allclose(scipy.linalg.svdvals(2 * np.eye(80)), np.linalg.svdvals(2 * np.eye(80)))


def use_scipy_openblas32():
    """The original of plait's OpenBLAS, which makes its symbols global."""
    import scipy_openblas32

    assert "OpenBLAS" in scipy_openblas32.get_openblas_config()


def use_triton():
    from triton._C.libtriton import llvm

    llvm.init_targets()


def use_jax():
    import jax

    assert jax.jit(lambda x: (x * x).sum())(jax.numpy.arange(4)) == 14


def use_numba():
    import numba

    assert numba.njit(lambda x: x * x)(3) == 9


def use_onnx():
    import onnx

    onnx.checker.check_node(onnx.helper.make_node("Relu", ["x"], ["y"]))


def check_front_ends(names):
    import plait

    if "torch" in names:
        import torch

        import plait.torch

        x = torch.linspace(0, 1, 1 << 18)
        assert torch.allclose(plait.torch.vmap(plait.torch.grad(torch.sin))(x), x.cos())
    if "onnx" in names:
        import onnx

        with tempfile.TemporaryDirectory() as folder:
            plait.export_onnx(plait.grad(plait.sin), (plait.tensor(1.0),), f"{folder}/model.onnx")
            onnx.checker.check_model(f"{folder}/model.onnx", full_check=True)


def check_threads():
    import threadpoolctl

    counts = [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    assert set(counts) == {min(2, len(os.sched_getaffinity(0)))}, counts
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "libgomp" in line}
    assert len(mapped) == 1, f"plait and PyTorch would have separate pools of threads: {mapped}"


if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2", JAX_PLATFORMS="cpu")
    for name in sys.argv[1:] * 2:
        globals()[f"use_{name}"]()
    check_front_ends(sys.argv[1:])
    check_threads()
