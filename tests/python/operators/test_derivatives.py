"""Derivatives that the table cannot compare with PyTorch, which lacks them or gives others."""

import math

import pytest

import plait

from .rows.special import POLYNOMIALS, SECOND_KIND


def doubles(values):
    return plait.tensor(values, dtype=plait.float64)


@pytest.mark.parametrize("name", [*SECOND_KIND, "spherical_bessel_j0"])
def test_bessel_functions_against_differences(name):
    plait.gradcheck(getattr(plait.special, name), (doubles([0.3, 0.7, 2.0, 6.0]),), order=2)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomials_against_differences(name):
    function, x = getattr(plait.special, name), doubles([-0.4, 1.0, 0.3, 0.8])
    plait.gradcheck(lambda x: function(x, plait.tensor([0, 3, -1, 4])) + function(x, 3), (x,), order=2)


def test_zeta_against_differences():
    plait.gradcheck(plait.special.zeta, (doubles([1.5, 4.0]), doubles([0.7, 12.0])), order=2)
    plait.gradcheck(lambda q: plait.special.zeta(3, q), (doubles([-2.4]),), order=2)


def test_the_last_of_repeated_writes_wins_and_takes_the_derivative():
    written = lambda values: plait.zeros(2, dtype=plait.float64).index_put((plait.tensor([1, 1]),), values)
    assert written(doubles([3, 4])).tolist() == [0, 4]
    assert plait.jacrev(written)(doubles([3, 4])).tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize("jacobian", [plait.jacfwd, plait.jacrev])
def test_a_fully_masked_logsumexp_has_gradient_zero(jacobian):
    assert jacobian(lambda x: x.logsumexp(0))(doubles([-math.inf] * 2)).tolist() == [0, 0]


@pytest.mark.parametrize("outer", [plait.jacfwd, plait.jacrev])
@pytest.mark.parametrize("inner", [plait.jacfwd, plait.jacrev])
def test_a_norm_at_zero_has_a_subgradient_but_no_second_derivative(outer, inner):
    origin = doubles([0, 0])
    assert inner(plait.norm)(origin).tolist() == [0, 0]
    assert not outer(inner(lambda x: x.norm() ** 2))(origin).isfinite().any()


def test_differences_of_a_norms_gradient_diverge_at_zero():
    """So the 0 that PyTorch's forward-over-reverse gives there is no second derivative."""
    gradient = plait.grad(plait.linalg.vector_norm)
    for step in (1e-3, 1e-6):
        quotient = (gradient(doubles([step, 0])) - gradient(doubles([-step, 0]))) / (2 * step)
        assert quotient[0].item() == pytest.approx(1 / step)
    assert plait.jacfwd(gradient)(doubles([0, 0])).isnan().all()


@pytest.mark.parametrize("power", [1, 3.5])
def test_a_higher_norm_at_zero_has_pytorchs_second_derivative(power):
    """That is a convention for the norm itself, and right for each power of it that has a Hessian there."""
    hessian = plait.hessian(lambda x: plait.linalg.vector_norm(x, 3.5) ** power)
    assert hessian(doubles([0, 0])).tolist() == [[0, 0], [0, 0]]


def test_the_distance_from_a_point_to_itself_is_smooth():
    points = doubles([[0], [2]])
    hessian = plait.hessian(lambda x: plait.cdist(x, x).square().sum())(points)
    assert hessian.flatten().tolist() == pytest.approx([4, -4, -4, 4])
