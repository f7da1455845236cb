"""PyTorch has no derivatives of these functions, so the table cannot check them. Finite differences do."""

import pytest

import plait

from .rows.special import POLYNOMIALS, SECOND_KIND


def doubles(values):
    return plait.tensor(values, dtype=plait.float64)


@pytest.mark.parametrize("name", [*SECOND_KIND, "spherical_bessel_j0"])
def test_bessel_functions(name):
    plait.gradcheck(getattr(plait.special, name), (doubles([0.3, 0.7, 2.0, 6.0]),), order=2)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomials(name):
    function, x = getattr(plait.special, name), doubles([-0.4, 1.0, 0.3, 0.8])
    plait.gradcheck(lambda x: function(x, plait.tensor([0, 3, -1, 4])) + function(x, 3), (x,), order=2)


def test_zeta():
    plait.gradcheck(plait.special.zeta, (doubles([1.5, 4.0]), doubles([0.7, 12.0])), order=2)
    plait.gradcheck(lambda q: plait.special.zeta(3, q), (doubles([-2.4]),), order=2)
