#pragma once

#include "compiler/plan_builder.h"

namespace plait::compiler {

/// Adds the steps of a branch or a loop, and gives its results: in their `targets` where that saves a copy.
std::vector<View> lower_control_flow(const ir::Node& node, const std::vector<View>& inputs,
                                     const std::vector<std::optional<Target>>& targets, PlanBuilder& builder);

}  // namespace plait::compiler
