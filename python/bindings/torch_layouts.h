#pragma once

#include <cstdint>

#include "torch_aliases.h"

// The strides that PyTorch gives to results. They decide what aliases what, and nothing of how the engine computes.

namespace plait::python {

enum class Layout : uint8_t {
  row_major,
  channels_last,
  /// Axes are ordered as in the arguments, of which earlier ones count more.
  elementwise,
  /// As in the first argument.
  preserved,
  /// Channels last if the first argument is, and otherwise row-major.
  image,
  /// Channels last if the first argument or the second is.
  convolution,
  /// A view if the argument's strides allow one, as from `reshape`.
  reshaped,
  /// The argument if it is contiguous.
  packed,
  /// Row-major if the arguments are, and otherwise unsure.
  plain,
  /// Always unsure.
  unknown,
};

/// Gives `result` its strides, or marks them as unsure, if an operator has just computed it from `inputs`.
void lay_out(const Tensor& result, Layout layout, const Tensors& inputs, Aliases& aliases);

/// Whether a reshape joins axes. One that only splits them is a view whatever the strides are.
bool merges_axes(const Shape& from, const Shape& to);

}  // namespace plait::python
