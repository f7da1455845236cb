"""The examples for PyTorch users. Each checks its own result against plain autograd."""

import runpy

import pytest
from packages.commands import ROOT

EXAMPLES = ROOT / "examples" / "pytorch"
SMALL_SIZES = {
    "per_example_gradients": {"examples": 3, "side": 6},
    "jacobians": {"joints": 3, "poses": 4},
    "ensemble": {"members": 2, "steps": 3},
    "maml": {"tasks": 2, "steps": 2},
    "neural_tangent_kernel": {"examples": 3, "width": 16},
    "pinn": {"points": 8, "steps": 2},
}


@pytest.mark.parametrize("name", SMALL_SIZES)
def test_an_example_agrees_with_autograd(name, capsys):
    runpy.run_path(EXAMPLES / f"{name}.py")["main"](**SMALL_SIZES[name])
    assert capsys.readouterr().out
