#pragma once

#include "ops/nn/support.h"

namespace plait::nn {

/// Windows that slide over the last axes of a padded value. Each list has one entry for each of those axes.
struct Sliding {
  /// Checks the settings, and pads both sides alike.
  Sliding(Shape kernel, const Ints& stride, const Ints& padding, const Ints& dilation);

  int64_t rank() const { return std::ssize(kernel); }
  /// From a window's first element to its last, both included.
  Size span(int64_t i) const { return (kernel[i] - 1) * dilation[i] + 1; }
  /// How many windows fit along each of `sizes`. Throws if none does.
  Shape counts(const Shape& sizes) const;

  /// The windows [..., counts..., kernel...] of `x`, with `fill` as the padding.
  ir::Value read(const ir::Value& x, Scalar fill) const;
  /// The transpose of `read`: adds `windows` into a value whose last axes have `sizes`.
  ir::Value add_up(const ir::Value& windows, const Shape& sizes) const;

  Shape kernel;
  Ints stride;
  Ints dilation;
  Shape before;
  Shape after;
};

}  // namespace plait::nn
