#pragma once

#include "plait/ops/arguments.h"

// Comparisons, logic and choices, element by element.

namespace plait {

/// input == other.
Tensor eq(const Tensor& input, const Tensor& other);
/// input != other.
Tensor ne(const Tensor& input, const Tensor& other);
/// input < other.
Tensor lt(const Tensor& input, const Tensor& other);
/// input <= other.
Tensor le(const Tensor& input, const Tensor& other);
/// input > other.
Tensor gt(const Tensor& input, const Tensor& other);
/// input >= other.
Tensor ge(const Tensor& input, const Tensor& other);
Tensor operator==(const Tensor& input, const Tensor& other);
Tensor operator!=(const Tensor& input, const Tensor& other);
Tensor operator<(const Tensor& input, const Tensor& other);
Tensor operator<=(const Tensor& input, const Tensor& other);
Tensor operator>(const Tensor& input, const Tensor& other);
Tensor operator>=(const Tensor& input, const Tensor& other);

/// Whether each element is NaN.
Tensor isnan(const Tensor& input);
/// Whether each element is infinite.
Tensor isinf(const Tensor& input);
/// Whether each element is inf.
Tensor isposinf(const Tensor& input);
/// Whether each element is -inf.
Tensor isneginf(const Tensor& input);
/// Whether each element is neither infinite nor NaN.
Tensor isfinite(const Tensor& input);
/// |input - other| <= atol + rtol * |other|.
Tensor isclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);
/// Whether `isclose` holds everywhere. Reads the elements.
bool allclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false);
/// Whether the shapes and all elements are equal. Reads the elements.
bool equal(const Tensor& input, const Tensor& other);

// Any element that is not zero counts as true.
/// Whether `input` is false.
Tensor logical_not(const Tensor& input);
/// Whether both are true.
Tensor logical_and(const Tensor& input, const Tensor& other);
/// Whether either is true.
Tensor logical_or(const Tensor& input, const Tensor& other);
/// Whether exactly one is true.
Tensor logical_xor(const Tensor& input, const Tensor& other);

// On integers and bool.
/// ~input.
Tensor bitwise_not(const Tensor& input);
/// input & other.
Tensor bitwise_and(const Tensor& input, const Tensor& other);
/// input | other.
Tensor bitwise_or(const Tensor& input, const Tensor& other);
/// input ^ other.
Tensor bitwise_xor(const Tensor& input, const Tensor& other);
/// input << other.
Tensor bitwise_left_shift(const Tensor& input, const Tensor& other);
/// input >> other, which keeps the sign.
Tensor bitwise_right_shift(const Tensor& input, const Tensor& other);
Tensor operator~(const Tensor& input);
Tensor operator&(const Tensor& input, const Tensor& other);
Tensor operator|(const Tensor& input, const Tensor& other);
Tensor operator^(const Tensor& input, const Tensor& other);

/// `input` where the bool `condition` holds, else `other`. What is not chosen puts no NaN into a derivative.
Tensor where(const Tensor& condition, const Tensor& input, const Tensor& other);
/// `input`, with the number or 0-d tensor `value` where `mask` holds.
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Tensor& value);
/// The larger of the two. NaN wins, and a tie splits the derivative evenly.
Tensor maximum(const Tensor& input, const Tensor& other);
/// The smaller of the two. NaN wins, and a tie splits the derivative evenly.
Tensor minimum(const Tensor& input, const Tensor& other);
/// As `maximum`, but NaN loses.
Tensor fmax(const Tensor& input, const Tensor& other);
/// As `minimum`, but NaN loses.
Tensor fmin(const Tensor& input, const Tensor& other);
/// minimum(maximum(input, min), max).
Tensor clamp(const Tensor& input, const std::optional<Tensor>& min, const std::optional<Tensor>& max = {});
/// `input`, raised to at least `min`.
Tensor clamp_min(const Tensor& input, const Tensor& min);
/// `input`, lowered to at most `max`.
Tensor clamp_max(const Tensor& input, const Tensor& max);
/// Replaces NaN and the infinities; by default with 0 and the dtype's extreme finite values.
Tensor nan_to_num(const Tensor& input, std::optional<double> nan = {}, std::optional<double> posinf = {},
                  std::optional<double> neginf = {});

}  // namespace plait
