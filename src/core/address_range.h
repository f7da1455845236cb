#pragma once

#include <algorithm>

#include "plait/core/array.h"

namespace plait {

/// From `begin` up to but not including `end`.
struct Reach {
  int64_t begin = 0;
  int64_t end = 0;

  bool meets(const Reach& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
};

/// The offsets that a layout reaches, in elements.
inline Reach element_range(const Ints& shape, const Ints& strides) {
  Reach range{0, 1};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return {};
    (strides[axis] < 0 ? range.begin : range.end) += (shape[axis] - 1) * strides[axis];
  }
  return range;
}

inline Reach address_range(const Array& array) {
  const auto [low, high] = element_range(array.shape, array.strides);
  const auto address = reinterpret_cast<int64_t>(array.data.get());
  return {address + low * itemsize(array.dtype), address + high * itemsize(array.dtype)};
}

}  // namespace plait
