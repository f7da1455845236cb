#pragma once

#include <functional>

#include "compiler/layout_costs.h"
#include "compiler/plan_builder.h"

namespace plait::compiler {

struct Factor {
  View view;
  /// Set if the factor is the same for every tile, so that one copy serves them all: gives it with its axes in `order`.
  std::function<View(const Ints& order)> relayout;
  int64_t tiles = 1;
};

/// Adds the steps of the contraction `node`, and gives its result: in `target` if there is one.
View schedule_matmul(const ir::Node& node, const Factor& left, const Factor& right, const std::optional<Target>& target,
                     const AxisCosts& readers, PlanBuilder& builder);

/// Chooses the blocks, the packing and the use of threads, none of which changes a kernel.
void choose_cache_blocks(Matmul& matmul, const Machine& machine);

}  // namespace plait::compiler
