#pragma once

#include <functional>

#include "compiler/layout_costs.h"
#include "compiler/plan_builder.h"
#include "ir/graph.h"

namespace plait::compiler {

/// In a tile's body: reaches the memory that all tiles share.
struct Hoister {
  std::function<bool(const View& view)> is_shared;
  /// Copies a shared view once, before the tiles run, with its axes in `order`.
  std::function<View(const View& view, const Ints& order)> relayout;
  int64_t tiles;
};

/// Adds the steps that compute `graph` from `arguments` into `results`.
void lower(const ir::Graph& graph, const std::vector<View>& arguments, const std::vector<Target>& results,
           PlanBuilder& builder, const Hoister* hoister = nullptr);

/// As `lower`, but leaves each result where it is cheapest, given what its readers would lose.
std::vector<View> lower_freely(const ir::Graph& graph, const std::vector<View>& arguments,
                               const std::vector<AxisCosts>& results, PlanBuilder& builder, const Hoister* hoister);

}  // namespace plait::compiler
