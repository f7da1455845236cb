#pragma once

#include "plait/ops/arguments.h"

// Elementwise mathematical functions. Those with fractional results take integers as `default_dtype()`.

namespace plait {

// Roots, exponentials and logarithms.
/// The square root.
Tensor sqrt(const Tensor& input);
/// 1 / sqrt(input).
Tensor rsqrt(const Tensor& input);
/// e to the power of `input`.
Tensor exp(const Tensor& input);
/// 2 to the power of `input`.
Tensor exp2(const Tensor& input);
/// exp(input) - 1, accurate near 0.
Tensor expm1(const Tensor& input);
/// The natural logarithm.
Tensor log(const Tensor& input);
/// The logarithm to base 2.
Tensor log2(const Tensor& input);
/// The logarithm to base 10.
Tensor log10(const Tensor& input);
/// log(1 + input), accurate near 0.
Tensor log1p(const Tensor& input);
/// log(exp(input) + exp(other)), without overflow.
Tensor logaddexp(const Tensor& input, const Tensor& other);
/// As `logaddexp`, in base 2.
Tensor logaddexp2(const Tensor& input, const Tensor& other);
/// input * log(other), and 0 where `input` is 0 and `other` is not NaN.
Tensor xlogy(const Tensor& input, const Tensor& other);
/// 1 / (1 + exp(-input)).
Tensor sigmoid(const Tensor& input);
/// The inverse of `sigmoid`, of `input` clamped to [eps, 1 - eps].
Tensor logit(const Tensor& input, std::optional<double> eps = {});
/// The error function.
Tensor erf(const Tensor& input);
/// 1 - erf(input), accurate where that is small.
Tensor erfc(const Tensor& input);

// Trigonometry.
/// The sine of an angle in radians.
Tensor sin(const Tensor& input);
/// The cosine of an angle in radians.
Tensor cos(const Tensor& input);
/// The tangent of an angle in radians.
Tensor tan(const Tensor& input);
/// The inverse of `sin`.
Tensor asin(const Tensor& input);
/// The inverse of `cos`.
Tensor acos(const Tensor& input);
/// The inverse of `tan`.
Tensor atan(const Tensor& input);
/// The angle of the point (other, input).
Tensor atan2(const Tensor& input, const Tensor& other);
/// The hyperbolic sine.
Tensor sinh(const Tensor& input);
/// The hyperbolic cosine.
Tensor cosh(const Tensor& input);
/// The hyperbolic tangent.
Tensor tanh(const Tensor& input);
/// The inverse of `sinh`.
Tensor asinh(const Tensor& input);
/// The inverse of `cosh`.
Tensor acosh(const Tensor& input);
/// The inverse of `tanh`.
Tensor atanh(const Tensor& input);
/// sin(pi input) / (pi input), and 1 at 0.
Tensor sinc(const Tensor& input);
/// sqrt(input² + other²), without overflow.
Tensor hypot(const Tensor& input, const Tensor& other);
/// Degrees as radians.
Tensor deg2rad(const Tensor& input);
/// Radians as degrees.
Tensor rad2deg(const Tensor& input);

// Rounding. Integers stay as they are.
/// Rounds toward -inf.
Tensor floor(const Tensor& input);
/// Rounds toward inf.
Tensor ceil(const Tensor& input);
/// Rounds toward 0.
Tensor trunc(const Tensor& input);
/// Rounds to `decimals` places. Ties go to the even neighbour.
Tensor round(const Tensor& input, int64_t decimals = 0);
/// input - trunc(input).
Tensor frac(const Tensor& input);

// Signs and complex parts.
/// The magnitude. The derivative at 0 is 0.
Tensor abs(const Tensor& input);
/// -1, 0 or 1.
Tensor sign(const Tensor& input);
/// input / abs(input), and 0 at 0: `sign` for complex tensors too.
Tensor sgn(const Tensor& input);
/// Whether the sign bit is set, as it is in -0.0.
Tensor signbit(const Tensor& input);
/// The magnitude of `input` with the sign of `other`.
Tensor copysign(const Tensor& input, const Tensor& other);
/// The real part, as a view.
Tensor real(const Tensor& input);
/// The imaginary part of a complex tensor, as a view.
Tensor imag(const Tensor& input);
/// The complex conjugate.
Tensor conj(const Tensor& input);
/// The phase, in [-pi, pi].
Tensor angle(const Tensor& input);
/// real + i imag.
Tensor complex(const Tensor& real, const Tensor& imag);
/// abs * exp(i angle).
Tensor polar(const Tensor& abs, const Tensor& angle);
/// A view with a last dimension of size 2 that holds the real and the imaginary part.
Tensor view_as_real(const Tensor& input);
/// The inverse of `view_as_real`. A copy if the pairs do not lie as complex numbers do.
Tensor view_as_complex(const Tensor& input);

}  // namespace plait
