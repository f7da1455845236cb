"""Running combinations and masks, on each side of the sizes at which their work is divided."""

import pytest
import torch

import plait


@pytest.mark.parametrize("shape", [(7, 9), (130, 2100), (3, 5, 70), (2, 40000)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
def test_a_scan_along_any_axis_is_pytorchs(shape, dtype):
    x = (4 * torch.randn(shape, generator=torch.Generator().manual_seed(0))).to(dtype)
    with_nan = x.masked_fill(x > 11, torch.nan) if dtype.is_floating_point else x
    for dim in range(len(shape)):
        torch.testing.assert_close(torch.from_dlpack(plait.from_dlpack(x).cumsum(dim)), x.cumsum(dim))
        for name in ("cummax", "cummin"):
            got = map(torch.from_dlpack, getattr(plait.from_dlpack(with_nan), name)(dim))
            torch.testing.assert_close(tuple(got), tuple(getattr(with_nan, name)(dim)), equal_nan=True)


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (4096,), (9001, 1), (3, 9001), (70, 1, 31, 45)], ids=str)
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 1])
def test_a_mask_selects_what_it_does_in_pytorch(shape, share):
    x = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    reverse = list(reversed(range(len(shape))))
    for values in (x, x.permute(reverse)):
        mask = values < share
        for flags in (mask, mask * 2.5):
            assert torch.equal(torch.from_dlpack(plait.from_dlpack(flags).nonzero()), flags.nonzero())
        assert torch.equal(torch.from_dlpack(plait.from_dlpack(values)[plait.from_dlpack(mask)]), values[mask])
