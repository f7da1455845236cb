#pragma once

#include "rewrite/algebra/editor.h"

namespace plait::rewrite {

/// Finds a value among those that a graph already contracts with a matrix, even if it is written another way.
class Mirrors {
 public:
  explicit Mirrors(const Editor& editor);

  /// An operand beside `matrix` that is the same polynomial as `x` in the graph's values. If there is none, `x`.
  ir::Value recognize(const ir::Value& x, const ir::Value& matrix) const;

 private:
  const Editor& editor_;
  /// The other operands of the contractions that read each value.
  ir::ValueMap<ir::Values> partners_;
};

}  // namespace plait::rewrite
