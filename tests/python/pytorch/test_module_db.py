"""One seeded sample of each of PyTorch's own module tests, for each mode. `make conformance` runs them all."""

import pytest
import torch

import plait.torch as func

SLICES = 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", range(SLICES))
def test_a_slice_of_module_db(part):
    import modules  # It takes seconds to import.

    torch.set_default_dtype(torch.float32)
    verdicts = [each for info in modules.module_db[part::SLICES] for each in modules.verdicts(func, info, limit=1)]
    assert len(verdicts) > 50
    assert not list(filter(None, verdicts))
