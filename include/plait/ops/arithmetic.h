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
Tensor mul(const Tensor& input, const Tensor& other);
/// True division, unless `rounding_mode` is "trunc" or "floor".
Tensor div(const Tensor& input, const Tensor& other, std::optional<std::string_view> rounding_mode = {});
Tensor floor_divide(const Tensor& input, const Tensor& other);
/// Takes the sign of `other`, as Python's `%`.
Tensor remainder(const Tensor& input, const Tensor& other);
/// Takes the sign of `input`, as C's `%`.
Tensor fmod(const Tensor& input, const Tensor& other);
/// The greatest common divisor and the least common multiple of integers. Neither is negative.
Tensor gcd(const Tensor& input, const Tensor& other);
Tensor lcm(const Tensor& input, const Tensor& other);
Tensor pow(const Tensor& input, const Tensor& exponent);
/// `pow` in double precision.
Tensor float_power(const Tensor& input, const Tensor& exponent);
Tensor neg(const Tensor& input);
Tensor square(const Tensor& input);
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
