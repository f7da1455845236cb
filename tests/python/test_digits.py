"""The demo, in Python and in C++."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.datasets import load_digits

import plait

EXAMPLES = Path(__file__).parents[2] / "examples"
BUILD = Path(plait._core.__file__).parents[2]


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def accuracy(output):
    return float(re.search(r"Test accuracy: ([\d.]+)%", output)[1])


@pytest.fixture(scope="module")
def installed_digits(tmp_path_factory):
    """The C++ example, built as a user would: against an installed plait, through find_package."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "prefix")
    run("cmake", "-S", EXAMPLES, "-B", folder / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={folder / 'prefix'}")
    run("cmake", "--build", folder / "build")
    return folder / "build" / "digits"


def test_python_demo_learns_without_pytorch(tmp_path):
    without_torch = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    without_torch += "; assert 'torch' not in sys.modules"
    output = run(sys.executable, "-c", without_torch, EXAMPLES / "digits.py", "--picture", tmp_path / "hardest.png")
    assert accuracy(output) >= 95
    assert imread(tmp_path / "hardest.png").std() > 0


def test_cpp_demo_learns(installed_digits, tmp_path):
    np.savetxt(tmp_path / "digits.csv", np.column_stack(load_digits(return_X_y=True)), fmt="%d", delimiter=",")
    assert accuracy(run(installed_digits, tmp_path / "digits.csv", tmp_path / "hardest.pgm")) >= 95
    assert imread(tmp_path / "hardest.pgm").shape == (8, 128)

    missing = subprocess.run([installed_digits, tmp_path / "none.csv", "unused.pgm"], capture_output=True, text=True)
    assert missing.returncode == 1
    assert "none.csv is not a readable file" in missing.stderr
