"""The straight-through estimator and the conditional random field."""

import itertools
import re
import runpy
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import plait

EXAMPLES = Path(__file__).parents[2] / "examples"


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
