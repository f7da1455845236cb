#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Operators on groups of equal or adjacent entries.

namespace plait {

struct Unique {
  /// The first entry of each group, which takes the group's derivative.
  Tensor values;
  /// For each entry, the number of its group.
  Tensor inverse;
  Tensor counts;
};

/// The distinct elements, or the distinct entries along `dim`, in ascending order. No NaN equals another. Reads
/// `input`.
Unique unique(const Tensor& input, std::optional<int64_t> dim = {});
/// The same for runs of equal neighbours, in their own order.
Unique unique_consecutive(const Tensor& input, std::optional<int64_t> dim = {});

/// Reduces `data` between each two neighbours of `offsets`, along the last dimension of those; their other dimensions
/// lead in `data` too. `reduce` is "sum", "mean", "prod", "max" or "min". Each reduction starts from `initial`, which a
/// mean does not count; without it, the mean of nothing is NaN.
Tensor segment_reduce(const Tensor& data, std::string_view reduce, const Tensor& offsets,
                      std::optional<Scalar> initial = {});

}  // namespace plait
