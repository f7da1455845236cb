import pytest
import torch

import plait.torch as func


@pytest.fixture(autouse=True)
def _seeded_double_precision():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture(params=["uncompiled", "compiled"])
def finish(request):
    return func.compile if request.param == "compiled" else lambda f: f
