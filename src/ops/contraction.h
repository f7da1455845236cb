#pragma once

#include "ir/value.h"

namespace plait {

/// A value with a small integer for each axis, as a letter in `einsum`.
struct Factor {
  ir::Value value;
  Ints labels;
};

/// The product of `factors`, summed over the labels that `result` lacks. A label that repeats in a factor takes its
/// diagonal, and sizes of 1 broadcast. It makes one contraction for each factor after the first, left to right.
ir::Value sum_of_products(std::vector<Factor> factors, const Ints& result);

}  // namespace plait
