#pragma once

#include "plait/core/array.h"

namespace plait::cpu {

/// A row of int64 coordinates for each true element of a contiguous bool array, in row-major order.
Array true_coordinates(const Array& flags);

}  // namespace plait::cpu
