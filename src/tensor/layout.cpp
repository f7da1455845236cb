#include "tensor/layout.h"

#include <algorithm>
#include <cmath>

#include "core/axes.h"
#include "core/require.h"

namespace plait {

int64_t checked_byte_count(DType dtype, const Ints& shape) {
  require<ShapeError>(std::ssize(shape) <= kMaxRank, "a tensor may have at most {} dimensions, but got {}", kMaxRank,
                      shape.size());
  // The strides of an empty array have to fit too.
  int64_t bytes = itemsize(dtype);
  bool is_empty = false;
  for (const int64_t extent : shape) {
    require<ShapeError>(extent >= 0, "the shape {} has a negative size", shape);
    require<ShapeError>(!__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes),
                        "the shape {} is too large: its size in bytes overflows 64 bits", shape);
    is_empty |= extent == 0;
  }
  return is_empty ? 0 : bytes;
}

void require_addressable(const Array& array) {
  require<ShapeError>(array.shape.size() == array.strides.size(), "an array of shape {} cannot have the strides {}",
                      array.shape, array.strides);
  if (checked_byte_count(array.dtype, array.shape) == 0) return;
  require<TypeError>(array.data != nullptr, "got a tensor of shape {} that has no memory of its own", array.shape);
  require<ValueError>(reinterpret_cast<uintptr_t>(array.data.get()) % itemsize(real_dtype(array.dtype)) == 0,
                      "got {} elements that are not aligned in memory; pass a copy", array.dtype);
  constexpr double kAddressSpace = 0x1p57;
  double reach = 0;
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    reach += std::abs(static_cast<double>(array.strides[axis])) * static_cast<double>(array.shape[axis] - 1);
  }
  require<ShapeError>(reach < kAddressSpace, "the shape {} and the strides {} reach beyond any memory", array.shape,
                      array.strides);
}

}  // namespace plait
