#pragma once

#include "compiler/layout_costs.h"
#include "compiler/plan_builder.h"

namespace plait::compiler {

/// Adds the steps of a `kTiles` node, and gives its results: in their `targets` where they have one.
std::vector<View> lower_tiles(const ir::Node& node, const std::vector<View>& inputs,
                              const std::vector<std::optional<Target>>& targets, const LayoutCosts& layouts,
                              PlanBuilder& builder);

}  // namespace plait::compiler
