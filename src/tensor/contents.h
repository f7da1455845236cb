#pragma once

#include "ir/value.h"

// Writes that a derivative does not see.

namespace plait {

/// The elements of `after` with the derivatives of `before`: a write through a detached view.
ir::Value keep_derivatives(const ir::Value& before, const ir::Value& after);
/// As above in reverse mode only: a write under `NoGrad`.
ir::Value keep_gradient(const ir::Value& before, const ir::Value& after);

}  // namespace plait
