#pragma once

#include "cpu/codegen/ssa.h"

namespace plait::cpu {

/// The lanes of all `parts`, end to end, in vectors of `width`.
Regs regrouped(const Regs& parts, int64_t width);

/// The columns of the matrix of `rows`. Both extents are powers of two, and at least 2.
Regs transposed(const Regs& rows);

}  // namespace plait::cpu
