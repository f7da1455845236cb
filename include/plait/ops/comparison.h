#pragma once

#include "plait/ops/arguments.h"

// Comparisons, logic and choices, element by element.

namespace plait {

Tensor eq(const Tensor& input, const Tensor& other);
Tensor ne(const Tensor& input, const Tensor& other);
Tensor lt(const Tensor& input, const Tensor& other);
Tensor le(const Tensor& input, const Tensor& other);
Tensor gt(const Tensor& input, const Tensor& other);
Tensor ge(const Tensor& input, const Tensor& other);
Tensor operator==(const Tensor& input, const Tensor& other);
Tensor operator!=(const Tensor& input, const Tensor& other);
Tensor operator<(const Tensor& input, const Tensor& other);
Tensor operator<=(const Tensor& input, const Tensor& other);
Tensor operator>(const Tensor& input, const Tensor& other);
Tensor operator>=(const Tensor& input, const Tensor& other);

Tensor isnan(const Tensor& input);
Tensor isinf(const Tensor& input);
Tensor isposinf(const Tensor& input);
Tensor isneginf(const Tensor& input);
Tensor isfinite(const Tensor& input);
/// |input - other| <= atol + rtol * |other|.
Tensor isclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);
/// Reads the elements.
bool allclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false);
/// Whether the shapes and all elements are equal. Reads the elements.
bool equal(const Tensor& input, const Tensor& other);

// Any element that is not zero counts as true.
Tensor logical_not(const Tensor& input);
Tensor logical_and(const Tensor& input, const Tensor& other);
Tensor logical_or(const Tensor& input, const Tensor& other);
Tensor logical_xor(const Tensor& input, const Tensor& other);

// On integers and bool.
Tensor bitwise_not(const Tensor& input);
Tensor bitwise_and(const Tensor& input, const Tensor& other);
Tensor bitwise_or(const Tensor& input, const Tensor& other);
Tensor bitwise_xor(const Tensor& input, const Tensor& other);
Tensor bitwise_left_shift(const Tensor& input, const Tensor& other);
Tensor bitwise_right_shift(const Tensor& input, const Tensor& other);
Tensor operator~(const Tensor& input);
Tensor operator&(const Tensor& input, const Tensor& other);
Tensor operator|(const Tensor& input, const Tensor& other);
Tensor operator^(const Tensor& input, const Tensor& other);

/// `input` where the bool `condition` holds, else `other`. What is not chosen puts no NaN into a derivative.
Tensor where(const Tensor& condition, const Tensor& input, const Tensor& other);
/// `input`, with the number or 0-d tensor `value` where `mask` holds.
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Tensor& value);
/// NaN wins, and a tie splits the derivative evenly.
Tensor maximum(const Tensor& input, const Tensor& other);
Tensor minimum(const Tensor& input, const Tensor& other);
/// NaN loses.
Tensor fmax(const Tensor& input, const Tensor& other);
Tensor fmin(const Tensor& input, const Tensor& other);
/// minimum(maximum(input, min), max).
Tensor clamp(const Tensor& input, const std::optional<Tensor>& min, const std::optional<Tensor>& max = {});
Tensor clamp_min(const Tensor& input, const Tensor& min);
Tensor clamp_max(const Tensor& input, const Tensor& max);
/// Replaces NaN and the infinities; by default with 0 and the dtype's extreme finite values.
Tensor nan_to_num(const Tensor& input, std::optional<double> nan = {}, std::optional<double> posinf = {},
                  std::optional<double> neginf = {});

}  // namespace plait
