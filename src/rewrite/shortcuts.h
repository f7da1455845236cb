#pragma once

#include <cstdint>

#include "plait/core/error.h"

namespace plait::rewrite {

/// Which squares and inner products may be computed from the factors of their operands. That is right for most data
/// but not for all, so the graph checks its data. Where the check fails, the back end runs the next level down.
enum class Shortcuts : uint8_t {
  none,
  /// Those of products: ‖g ⊗ a‖² = ‖g‖² ‖a‖², whose factors may overflow.
  products,
  /// Those of sums of products too, which lose twice as many digits as a sum that cancels.
  sums,
  /// Those of products, with no check: for a back end that cannot start again.
  unchecked_products,
};

/// What a check with `ir::Failure::shortcut` throws.
struct ShortcutFailed : Error {
  using Error::Error;
};

}  // namespace plait::rewrite
