#include "plait/core/array.h"

#include <algorithm>

#include "core/axes.h"
#include "core/pool.h"
#include "core/require.h"

namespace plait {

Array Array::allocate(DType dtype, Ints shape) {
  for (int64_t extent : shape) require<ShapeError>(extent >= 0, "the shape {} has a negative size", shape);
  int64_t bytes = (Size(product(shape)) * itemsize(dtype)).value();
  Ints strides = contiguous_strides(shape);
  return {allocate_buffer(bytes), dtype, std::move(shape), std::move(strides)};
}

int64_t Array::numel() const { return product(shape); }

bool Array::is_contiguous() const {
  if (contains(shape, 0)) return true;
  int64_t expected = 1;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

Ints contiguous_strides(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = (Size(strides[axis]) * std::max<int64_t>(shape[axis], 1)).value();
  }
  return strides;
}

}  // namespace plait
