#pragma once

#include "plait/core/array.h"

// Checks on shapes and addresses that come from outside.

namespace plait {

/// The bytes that a dense array takes. Throws unless plait can have an array of that shape.
int64_t checked_byte_count(DType dtype, const Ints& shape);

/// Throws unless kernels can address every element of `array`.
void require_addressable(const Array& array);

}  // namespace plait
