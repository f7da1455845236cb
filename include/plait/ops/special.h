#pragma once

#include "plait/ops/arguments.h"

// Special functions of real numbers. They are computed in double precision, whatever the dtype, with an error of about
// 1e-13 times the larger of 1 and the result.

namespace plait {

/// log |Γ(input)|.
Tensor lgamma(const Tensor& input);
/// The derivative of `lgamma`.
Tensor digamma(const Tensor& input);
/// The `n`th derivative of `digamma`.
Tensor polygamma(int64_t n, const Tensor& input);
/// The inverse of `erf`.
Tensor erfinv(const Tensor& input);
/// The regularized lower incomplete gamma function P(input, other). It has derivatives by `other` only.
/// Its error grows in proportion to `input`, and its time with the root of that.
Tensor igamma(const Tensor& input, const Tensor& other);
/// 1 - igamma(input, other).
Tensor igammac(const Tensor& input, const Tensor& other);
/// The modified Bessel function of the first kind and order 0.
Tensor i0(const Tensor& input);

namespace special {

/// exp(input²) erfc(input), without overflow.
Tensor erfcx(const Tensor& input);
/// The standard normal distribution function.
Tensor ndtr(const Tensor& input);
/// log(ndtr(input)), without underflow.
Tensor log_ndtr(const Tensor& input);
/// The inverse of `ndtr`.
Tensor ndtri(const Tensor& input);
/// -input log(input), 0 at 0, and -inf below.
Tensor entr(const Tensor& input);
/// The modified Bessel function of the first kind and order 1.
Tensor i1(const Tensor& input);
/// i0(input) exp(-|input|).
Tensor i0e(const Tensor& input);
/// i1(input) exp(-|input|).
Tensor i1e(const Tensor& input);
/// The modified Bessel function of the second kind and order 0.
Tensor modified_bessel_k0(const Tensor& input);
/// The modified Bessel function of the second kind and order 1.
Tensor modified_bessel_k1(const Tensor& input);
/// modified_bessel_k0(input) exp(input).
Tensor scaled_modified_bessel_k0(const Tensor& input);
/// modified_bessel_k1(input) exp(input).
Tensor scaled_modified_bessel_k1(const Tensor& input);
/// sin(input) / input.
Tensor spherical_bessel_j0(const Tensor& input);
/// Hurwitz's zeta function: the sum of (other + k)^-input over k = 0, 1, 2...
Tensor zeta(const Tensor& input, const Tensor& other);

// The orthogonal polynomial of degree `n` at `x`. A degree is rounded toward zero, and a negative one gives 0. The
// time grows with the highest degree. A shifted polynomial is the plain one at 2 x - 1.
Tensor chebyshev_polynomial_t(const Tensor& x, const Tensor& n);
Tensor chebyshev_polynomial_u(const Tensor& x, const Tensor& n);
Tensor chebyshev_polynomial_v(const Tensor& x, const Tensor& n);
Tensor chebyshev_polynomial_w(const Tensor& x, const Tensor& n);
Tensor shifted_chebyshev_polynomial_t(const Tensor& x, const Tensor& n);
Tensor shifted_chebyshev_polynomial_u(const Tensor& x, const Tensor& n);
Tensor shifted_chebyshev_polynomial_v(const Tensor& x, const Tensor& n);
Tensor shifted_chebyshev_polynomial_w(const Tensor& x, const Tensor& n);
Tensor hermite_polynomial_h(const Tensor& x, const Tensor& n);
Tensor hermite_polynomial_he(const Tensor& x, const Tensor& n);
Tensor laguerre_polynomial_l(const Tensor& x, const Tensor& n);
Tensor legendre_polynomial_p(const Tensor& x, const Tensor& n);

}  // namespace special
}  // namespace plait
