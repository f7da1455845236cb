"""Which sample `interpolate` takes for the nearest, which in PyTorch depends on the rank, the size and the layout."""

import pytest
import torch
import torch.nn.functional as F

import plait

LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "shape", [(1, 2, 9), (1, 1, 300), (1, 4, 3, 9), (1, 4, 119, 9), (1, 3, 120, 9), (1, 4, 2, 2, 9)], ids=str
)
def test_the_nearest_sample_is_pytorchs(shape, dtype, mode):
    dense = torch.randn(shape, dtype=dtype)
    for x in [dense] + [dense.contiguous(memory_format=LAST[dense.dim()]) for _ in shape[3:4]]:
        for factor in (0.3, 1.0, 1.1, 1.9, 2.0, 2.1, 3.3, 4.1):
            factors = (1.0,) * (x.dim() - 3) + (factor,)
            got = plait.interpolate(plait.from_dlpack(x), scale_factor=factors, mode=mode)
            assert torch.equal(torch.from_dlpack(got), F.interpolate(x, scale_factor=factors, mode=mode)), factor
