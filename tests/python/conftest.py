import pytest
import torch

import plait.torch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["uncompiled", "compiled"])
def finish(request):
    """What a test applies last to a transformed function."""
    return plait.torch.compile if request.param == "compiled" else lambda f: f
