"""The examples in Python. Those in C++ are run from an installed package, in packages/test_library.py."""

import itertools
import re
import runpy
import sys

import numpy as np
from matplotlib.image import imread
from numpy.testing import assert_allclose
from packages.commands import ROOT, run

import plait

EXAMPLES = ROOT / "examples"


def printed_percentages(name, capsys):
    runpy.run_path(EXAMPLES / name, run_name="__main__")
    return [float(number) for number in re.findall(r"([\d.]+)%", capsys.readouterr().out)]


def test_the_binary_network_learns(capsys):
    assert printed_percentages("straight_through.py", capsys)[0] > 90


def test_the_field_beats_labelling_each_position_alone(capsys):
    alone, *together = printed_percentages("crf.py", capsys)
    assert min(together) > alone + 10


def test_marginals_and_best_labels_equal_an_enumeration():
    crf, rng = runpy.run_path(EXAMPLES / "crf.py"), np.random.default_rng(0)
    emissions, transitions = rng.normal(size=(2, 4, 3)), rng.normal(size=(3, 3))
    paths = np.array(list(itertools.product(range(3), repeat=4)))
    weights = np.exp(emissions[:, range(4), paths].sum(2) + transitions[paths[:, :-1], paths[:, 1:]].sum(1))
    expected = np.einsum("bp,pil->bil", weights / weights.sum(1, keepdims=True), np.eye(3)[paths])
    assert_allclose(plait.vmap(crf["marginals"], (0, None))(emissions, transitions), expected)
    assert (
        plait.vmap(crf["best_labels"], (0, None))(emissions, transitions).tolist() == paths[weights.argmax(1)].tolist()
    )


def test_python_demo_learns_without_pytorch(tmp_path):
    without_torch = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    without_torch += "; assert 'torch' not in sys.modules"
    output = run(
        sys.executable, "-c", without_torch, ROOT / "examples/digits.py", "--picture", tmp_path / "hardest.png"
    )
    assert float(re.search(r"Test accuracy: ([\d.]+)%", output)[1]) >= 95
    assert imread(tmp_path / "hardest.png").std() > 0
