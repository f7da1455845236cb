import types

import pytest
import torch

import plait
import plait.torch

FRONT_ENDS = {
    "plait": types.SimpleNamespace(lib=plait, func=plait),
    "torch": types.SimpleNamespace(lib=torch, func=plait.torch),
}


@pytest.fixture(params=FRONT_ENDS.values(), ids=FRONT_ENDS)
def front_end(request):
    return request.param


@pytest.fixture
def lib(front_end):
    """The operators."""
    return front_end.lib


@pytest.fixture
def func(front_end):
    """The transforms that go with them."""
    return front_end.func
