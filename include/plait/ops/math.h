#pragma once

#include "plait/ops/arguments.h"

// Elementwise mathematical functions. Those with fractional results take integers as `default_dtype()`.

namespace plait {

// Roots, exponentials and logarithms.
Tensor sqrt(const Tensor& input);
/// 1 / sqrt(input).
Tensor rsqrt(const Tensor& input);
Tensor exp(const Tensor& input);
Tensor exp2(const Tensor& input);
/// exp(input) - 1, accurate near 0.
Tensor expm1(const Tensor& input);
Tensor log(const Tensor& input);
Tensor log2(const Tensor& input);
Tensor log10(const Tensor& input);
/// log(1 + input), accurate near 0.
Tensor log1p(const Tensor& input);
/// log(exp(input) + exp(other)), without overflow.
Tensor logaddexp(const Tensor& input, const Tensor& other);
Tensor logaddexp2(const Tensor& input, const Tensor& other);
/// input * log(other), and 0 where `input` is 0 and `other` is not NaN.
Tensor xlogy(const Tensor& input, const Tensor& other);
/// 1 / (1 + exp(-input)).
Tensor sigmoid(const Tensor& input);
/// The inverse of `sigmoid`, of `input` clamped to [eps, 1 - eps].
Tensor logit(const Tensor& input, std::optional<double> eps = {});
Tensor erf(const Tensor& input);
Tensor erfc(const Tensor& input);

// Trigonometry.
Tensor sin(const Tensor& input);
Tensor cos(const Tensor& input);
Tensor tan(const Tensor& input);
Tensor asin(const Tensor& input);
Tensor acos(const Tensor& input);
Tensor atan(const Tensor& input);
/// The angle of the point (other, input).
Tensor atan2(const Tensor& input, const Tensor& other);
Tensor sinh(const Tensor& input);
Tensor cosh(const Tensor& input);
Tensor tanh(const Tensor& input);
Tensor asinh(const Tensor& input);
Tensor acosh(const Tensor& input);
Tensor atanh(const Tensor& input);
/// sin(pi input) / (pi input), and 1 at 0.
Tensor sinc(const Tensor& input);
/// sqrt(input² + other²), without overflow.
Tensor hypot(const Tensor& input, const Tensor& other);
Tensor deg2rad(const Tensor& input);
Tensor rad2deg(const Tensor& input);

// Rounding. Integers stay as they are.
Tensor floor(const Tensor& input);
Tensor ceil(const Tensor& input);
Tensor trunc(const Tensor& input);
/// Ties go to the even neighbour.
Tensor round(const Tensor& input, int64_t decimals = 0);
/// input - trunc(input).
Tensor frac(const Tensor& input);

// Signs and complex parts.
/// The derivative at 0 is 0.
Tensor abs(const Tensor& input);
Tensor sign(const Tensor& input);
/// input / abs(input), and 0 at 0: `sign` for complex tensors too.
Tensor sgn(const Tensor& input);
Tensor signbit(const Tensor& input);
/// The magnitude of `input` with the sign of `other`.
Tensor copysign(const Tensor& input, const Tensor& other);
/// A view.
Tensor real(const Tensor& input);
/// A view of a complex tensor.
Tensor imag(const Tensor& input);
Tensor conj(const Tensor& input);
Tensor angle(const Tensor& input);
Tensor complex(const Tensor& real, const Tensor& imag);
/// abs * exp(i angle).
Tensor polar(const Tensor& abs, const Tensor& angle);
/// A view with a last dimension of size 2 that holds the real and the imaginary part.
Tensor view_as_real(const Tensor& input);
/// The inverse of `view_as_real`. A copy if the pairs do not lie as complex numbers do.
Tensor view_as_complex(const Tensor& input);

}  // namespace plait
