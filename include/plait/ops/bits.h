#pragma once

#include "plait/ops/arguments.h"

// Operators on the representation of numbers.

namespace plait {

/// Python's `view(dtype)`: the same bytes as elements of `dtype`, to which no derivative passes. If their width
/// differs, the last dimension has to be contiguous, and is resized.
Tensor reinterpret_view(const Tensor& input, DType dtype);
/// The mantissa, whose magnitude is in [1/2, 1), and the int32 exponent of 2. Zero, inf and NaN have exponent 0.
TensorPair frexp(const Tensor& input);
/// The neighbour of `input` in the direction of `other`. Its derivative is that of `input`, or 0 where they are equal.
Tensor nextafter(const Tensor& input, const Tensor& other);

}  // namespace plait
