#pragma once

#include "compiler/plan_builder.h"

namespace plait::compiler {

/// Adds a `scan` or a `while` as one kernel that holds the loop over its steps, with one example of a batch in each
/// SIMD lane, and gives its results. Adds nothing and gives nothing if the body cannot be unrolled, or gains nothing
/// from it.
std::optional<std::vector<View>> lower_small_loop(const ir::Node& node, const std::vector<View>& inputs,
                                                  PlanBuilder& builder);

}  // namespace plait::compiler
