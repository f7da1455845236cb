"""libplait keeps its dependencies to itself, and serves a C++ project from wherever it is moved to."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from safetensors.torch import load_file
from sklearn.datasets import load_digits

from packages.built import BUILD
from packages.commands import NEIGHBOURS, ROOT, run


def test_only_plaits_own_symbols_are_exported():
    for library in ("libplait.so", "libplait_openblas.so"):
        symbols = run("nm", "--dynamic", "--defined-only", "--just-symbols", BUILD / library).split()
        assert len(symbols) > 1000
        assert [symbol for symbol in symbols if "plait" not in symbol] == []
    assert "LLVM" not in run("readelf", "--dynamic", BUILD / "libplait.so")


def test_static_variables_have_the_guards_that_survive_a_fork():
    assert "__cxa_guard" not in run("nm", "--dynamic", BUILD / "libplait.so")


def test_public_headers_include_only_each_other_and_the_standard_library():
    includes = {
        name
        for header in (ROOT / "include").rglob("*.h")
        for name in re.findall(r"^#\s*include\s*(\S+)", header.read_text(), re.MULTILINE)
    }
    assert "<vector>" in includes
    assert [name for name in includes if not re.fullmatch(r'<[a-z_]+>|"plait/[\w/]+\.h"', name)] == []


@pytest.mark.parametrize("order", ["plait scipy torch", "scipy_openblas32 scipy plait"])
def test_other_libraries_keep_their_threads(order):
    run(sys.executable, NEIGHBOURS, *order.split())


def check_digits(program, folder):
    np.savetxt(folder / "digits.csv", np.column_stack(load_digits(return_X_y=True)), fmt="%d", delimiter=",")
    output = run(program, folder / "digits.csv", folder / "hardest.pgm")
    assert float(re.search(r"Test accuracy: ([\d.]+)%", output)[1]) >= 95
    assert imread(folder / "hardest.pgm").shape == (8, 128)

    missing = subprocess.run([program, folder / "none.csv", "unused.pgm"], capture_output=True, text=True)
    assert missing.returncode == 1
    assert "none.csv is not a readable file" in missing.stderr


def check_pytorch_weights(program, folder):
    model = runpy.run_path(ROOT / "examples/pytorch_weights.py")["main"](folder)
    run(program, folder)
    images = torch.from_numpy(np.load(folder / "images.npy")).requires_grad_()
    best, digits = model(images).max(1)
    [saliency] = torch.autograd.grad(best.sum(), images)
    results = load_file(folder / "results.safetensors")
    torch.testing.assert_close(results, {"digits": digits, "saliency": saliency}, rtol=1e-4, atol=1e-4)


def test_the_examples_run_on_an_installed_package_that_has_been_moved(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved here")
    build = tmp_path / "build"
    run("cmake", "-S", ROOT / "examples", "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    assert str(ROOT) not in run("ldd", build / "digits")
    check_digits(build / "digits", tmp_path)
    check_pytorch_weights(build / "pytorch_weights", tmp_path)
