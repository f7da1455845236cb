#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Elementwise arithmetic. Integers wrap, and dividing them by zero throws `ZeroDivisionError`.

namespace plait {

/// input + alpha * other.
Tensor add(const Tensor& input, const Tensor& other, Scalar alpha = 1);
/// input - alpha * other.
Tensor sub(const Tensor& input, const Tensor& other, Scalar alpha = 1);
/// other - alpha * input.
Tensor rsub(const Tensor& input, const Tensor& other, Scalar alpha = 1);
/// input * other.
Tensor mul(const Tensor& input, const Tensor& other);
/// input / other: true division, unless `rounding_mode` is "trunc" or "floor".
Tensor div(const Tensor& input, const Tensor& other, std::optional<std::string_view> rounding_mode = {});
/// input / other, rounded toward -inf.
Tensor floor_divide(const Tensor& input, const Tensor& other);
/// The remainder of input / other with the sign of `other`, as Python's `%`.
Tensor remainder(const Tensor& input, const Tensor& other);
/// The remainder of input / other with the sign of `input`, as C's `%`.
Tensor fmod(const Tensor& input, const Tensor& other);
/// The greatest common divisor of integers. It is not negative.
Tensor gcd(const Tensor& input, const Tensor& other);
/// The least common multiple of integers. It is not negative.
Tensor lcm(const Tensor& input, const Tensor& other);
/// `input` to the power of `exponent`.
Tensor pow(const Tensor& input, const Tensor& exponent);
/// `pow` in double precision.
Tensor float_power(const Tensor& input, const Tensor& exponent);
/// -input.
Tensor neg(const Tensor& input);
/// input².
Tensor square(const Tensor& input);
/// 1 / input.
Tensor reciprocal(const Tensor& input);

/// input + value * tensor1 * tensor2.
Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2, Scalar value = 1);
/// input + value * tensor1 / tensor2.
Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2, Scalar value = 1);
/// input + weight * (end - input), exact at both ends.
Tensor lerp(const Tensor& input, const Tensor& end, const Tensor& weight);

Tensor operator-(const Tensor& input);
Tensor operator+(const Tensor& input, const Tensor& other);
Tensor operator-(const Tensor& input, const Tensor& other);
Tensor operator*(const Tensor& input, const Tensor& other);
Tensor operator/(const Tensor& input, const Tensor& other);
/// `remainder`.
Tensor operator%(const Tensor& input, const Tensor& other);

// These write into `input`, so its views and the other handles to it change too.
Tensor operator+=(const Tensor& input, const Tensor& other);
Tensor operator-=(const Tensor& input, const Tensor& other);
Tensor operator*=(const Tensor& input, const Tensor& other);
Tensor operator/=(const Tensor& input, const Tensor& other);

}  // namespace plait
