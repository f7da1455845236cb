#pragma once

#include "primitives/indexed.h"

namespace plait {

/// The product of `factors`, summed over the labels that `result` lacks. A label that repeats in a factor takes its
/// diagonal, and sizes of 1 broadcast. It makes one contraction for each factor after the first, left to right.
ir::Value sum_of_products(std::vector<ir::Indexed> factors, const Ints& result);

}  // namespace plait
