"""Sorting, on each side of the lengths at which its method changes."""

import numpy as np
import pytest
import torch

import plait


def rows(dtype, length):
    """Spread out, clustered far from an outlier, and full of ties and special values."""
    rng = np.random.default_rng(length)
    if dtype.is_floating_point:
        special = rng.choice([0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, -np.nan], length)
        clustered = np.append(1 + rng.integers(1000, size=length - 1) * 1e-7, -1e30)
        return torch.tensor(np.stack([rng.normal(size=length), clustered, special])).to(dtype)
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    clustered = np.append(rng.integers(100, size=length - 1), high)
    return torch.tensor(np.stack([rng.integers(low, high, length), clustered, rng.choice([low, high], length)])).to(
        dtype
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.uint8, torch.int16, torch.int64], ids=str)
@pytest.mark.parametrize("length", [1, 9, 64, 65, 1100])
@pytest.mark.parametrize("descending", [False, True])
def test_the_order_and_its_beginning_are_stable(dtype, length, descending):
    x = rows(dtype, length)
    expected = x.argsort(dim=1, descending=descending, stable=True)
    ours = plait.from_dlpack(x)
    assert ours.argsort(dim=1, descending=descending, stable=True).tolist() == expected.tolist()
    for k in (1 + length // 100, 1 + length // 40):
        assert ours.topk(k, largest=descending).indices.tolist() == expected[:, :k].tolist()
