"""Fourier transforms. A length of 37 has a prime factor that goes by convolution."""

import torch

from ..table import COMPLEX, N, invalid, op, t


def z(*shape):
    return t(*shape).to(torch.complex128)


ROWS = [
    op("fft.fft", t(2, N), dtypes=[torch.float32, torch.complex64, torch.int64, *COMPLEX]),
    op("fft.fft", z(N, 2), n=4, dim=0, norm="ortho", brief=True),
    op("fft.fft", z(37), brief=True),
    op("fft.fft", z(2, 1), brief=True),
    op("fft.ifft", z(2, N), n=37, brief=True),
    op("fft.ifft", t(N, 2), dim=0, norm="forward", dtypes=[torch.float32], brief=True),
    op("fft.rfft", t(2, N), dtypes=[torch.float32], sizes=(4, 7)),
    op("fft.rfft", t(N, 2), n=5, dim=0, norm="forward", brief=True),
    op("fft.irfft", z(2, N)),
    op("fft.irfft", t(N, 2), n=5, dim=0, norm="ortho", dtypes=[torch.complex64], brief=True),
    op("fft.hfft", z(2, N), n=6, brief=True),
    op("fft.ihfft", t(2, N), brief=True),
    op("fft.fftn", t(2, N, 4), dtypes=COMPLEX, brief=True),
    op("fft.fftn", z(2, N, 4), s=(-1, 3), dim=(1, 0), norm="ortho", brief=True),
    op("fft.ifftn", z(2, N, 4), s=(4, 2), brief=True),
    op("fft.rfftn", t(2, N, 4), dim=(2, 1), brief=True),
    op("fft.irfftn", z(2, N), s=(3, 5), brief=True),
    op("fft.hfftn", z(2, N), norm="forward", brief=True),
    op("fft.ihfftn", t(2, N), brief=True),
    *(op(f"fft.{name}2", t(2, N, 2).constant()) for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")),
    op("fft.fftshift", t(4, N), dtypes=[torch.int64], brief=True),
    op("fft.ifftshift", t(2, N), dim=1, brief=True),
    invalid("fft.fft", t(), error="IndexError: no dimensions"),
    invalid("fft.fft", t(2, 0), error=r"ValueError: data points \(0\)"),
    invalid("fft.fft", t(2), n=-1, error=r"ValueError: data points \(-1\)"),
    invalid("fft.fft", t(2), dim=1, error="IndexError: 1"),
    invalid("fft.ifft", t(2), norm="both", error="ValueError: 'both'"),
    invalid("fft.ifft", t(2).to(torch.float16), error="TypeError: float16"),
    invalid("fft.rfft", z(2), error="TypeError: complex128"),
    invalid("fft.ihfft", z(2), error="TypeError: complex128"),
    invalid("fft.irfft", z(1), error=r"ValueError: data points \(0\)"),
    invalid("fft.hfft", z(2), n=0, error=r"ValueError: data points \(0\)"),
    invalid("fft.fftn", t(2, 2), s=(2,), dim=(0, 1), error="ValueError: equally long"),
    invalid("fft.ifftn", t(2), s=(2, 2), error="IndexError: 2 dimensions"),
    invalid("fft.rfftn", t(2), dim=(), error="ValueError: at least one"),
    invalid("fft.irfftn", z(2, 2), s=(2, -2), error=r"ValueError: data points \(-2\)"),
    invalid("fft.hfftn", z(2, 2), dim=(0, 2), error="IndexError: 2"),
    invalid("fft.ihfftn", z(2, 2), error="TypeError: complex128"),
    invalid("fft.fftshift", t(2), dim=1, error="IndexError: 1"),
    invalid("fft.ifftshift", t(2), dim=-2, error="IndexError: -2"),
    *(op(f"fft.{name}", n, 0.3, dtype=torch.float64) for name in ("fftfreq", "rfftfreq") for n in (1, 4, 5)),
    invalid("fft.fftfreq", -1, error="ValueError: -1"),
]
