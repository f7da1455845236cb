#pragma once

#include "ops/nn/support.h"

namespace plait::nn {

/// Windows to take the maxima of. As in PyTorch, the first maximum or the last NaN is the one that counts.
struct Candidates {
  /// The maxima, without `axes`.
  ir::Value maxima() const;
  /// The entries of `labels`, which broadcast to `values`, where the maxima are.
  ir::Value at_maxima(const ir::Value& labels) const;

  ir::Value values;
  /// Those that run inside a window, ascending.
  Ints axes;
  /// False on the padding, and broadcasts to `values`.
  ir::Value present = ir::literal(true, bool_);
};

/// Each element's place among the elements of `shape`, in row-major order.
ir::Value flat_positions(const Shape& shape);

}  // namespace plait::nn
