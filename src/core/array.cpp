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

std::optional<Ints> reshape_strides(const Ints& shape, const Ints& strides, const Ints& new_shape) {
  if (product(shape) <= 1) return contiguous_strides(new_shape);
  Ints new_strides(new_shape.size());
  // From the innermost axis out: `unspent` evenly spaced elements, `stride` apart, are not yet given to a new axis.
  int64_t unspent = 1;
  int64_t stride = 1;
  int64_t old_axis = std::ssize(shape) - 1;
  for (int64_t axis = std::ssize(new_shape) - 1; axis >= 0; --axis) {
    for (; unspent % new_shape[axis] != 0; --old_axis) {
      if (old_axis < 0) return std::nullopt;
      if (shape[old_axis] == 1) continue;
      if (unspent == 1) stride = strides[old_axis];
      if (strides[old_axis] != stride * unspent) return std::nullopt;
      unspent *= shape[old_axis];
    }
    new_strides[axis] = stride;
    stride *= new_shape[axis];
    unspent /= new_shape[axis];
  }
  return new_strides;
}

}  // namespace plait
