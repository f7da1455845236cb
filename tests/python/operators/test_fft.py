"""Fourier transforms, at the lengths where their method changes."""

import math

import numpy as np
import pytest
import torch

import plait


@pytest.mark.parametrize("n", [1, 2, 4, 31, 45, 60, 74, 1009, 4096, 3 << 14])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 3e-6), (np.complex128, 1e-14)])
@pytest.mark.parametrize("batch", [1, 5])
def test_fourier_transforms_are_accurate_at_any_length(n, dtype, tolerance, batch):
    z = torch.randn(batch, n, dtype=torch.complex128).numpy().astype(dtype)
    for name, x in (("fft", z), ("ifft", z), ("rfft", z.real), ("ihfft", z.real), ("irfft", z), ("hfft", z)):
        expected = getattr(np.fft, name)(x.astype(np.result_type(x, np.float64)), n)
        error = getattr(plait.fft, name)(plait.tensor(x), n).numpy() - expected
        assert np.linalg.norm(error) < tolerance * np.linalg.norm(expected), name


def test_a_signal_of_nan_spoils_no_other():
    x = np.ones((3, 8))
    x[1] = math.nan
    np.testing.assert_equal(plait.fft.rfft(plait.tensor(x)).numpy()[::2], [[8, 0, 0, 0, 0]] * 2)
