"""Operators that take a quicker way in single precision or for whole vectors, at the edges of their range."""

import math

import pytest
import torch

import plait


def ours(name, x, *args):
    return torch.from_dlpack(getattr(plait, name)(plait.from_dlpack(x), *args))


def test_erfinv_is_rounded_well_up_to_the_poles():
    small = torch.logspace(-30, 0, 2000)
    x = torch.cat([torch.linspace(-1, 1, 4001), small, 1 - small, torch.tensor([1.5, math.nan])])
    torch.testing.assert_close(ours("erfinv", x), x.double().erfinv().float(), rtol=2e-7, atol=0, equal_nan=True)


def test_lgamma_holds_on_both_sides_of_zero():
    x = torch.cat([torch.linspace(-30, 30, 2401), torch.logspace(-30, 30, 61), -torch.logspace(-30, 0, 31)]).double()
    x = torch.cat([x, torch.tensor([1e-310, -1e-310, 1e300, math.inf, -math.inf], dtype=torch.float64)])
    torch.testing.assert_close(ours("lgamma", x), x.lgamma(), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize(("name", "base", "exponents"), [("log2", 2, range(-149, 128)), ("log10", 10, range(11))])
def test_a_power_of_the_base_gives_its_exponent(name, base, exponents):
    assert ours(name, torch.tensor([float(base) ** k for k in exponents])).tolist() == list(exponents)


@pytest.mark.parametrize("source", [torch.float16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", ["uint8", "int8", "int16", "int32", "int64"])
def test_a_conversion_to_integers_truncates_and_saturates_at_64_bits(source, name):
    limits = torch.iinfo(getattr(torch, name))
    near = [end + step for end in (limits.min, 0, limits.max) for step in (-1, -0.5, 0, 0.5, 1)]
    x = torch.tensor(2 * [*near, -1e30, 1e30, -math.inf, math.inf, math.nan], dtype=torch.float64).to(source)
    wide = torch.tensor([0 if math.isnan(each) else int(min(max(each, -(2**63)), 2**63 - 1)) for each in x.tolist()])
    assert torch.equal(ours("to", x, getattr(plait, name)), wide.to(getattr(torch, name)))
