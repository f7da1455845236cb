#pragma once

#include <unordered_set>

#include "compiler/layout_costs.h"
#include "compiler/plan_builder.h"
#include "ir/graph.h"

namespace plait::compiler {

/// Whether the node adds rows into zeros, as the gradient of a lookup does.
bool is_sum_of_rows(const ir::Node& node);

/// Works out which values can be computed straight into the memory that they end up in: a result, a slice of a
/// concatenation, the base of an update, or an accumulator.
class Targets {
 public:
  Targets(const ir::Graph& graph, const ir::ValueMap<int>& uses, const std::vector<Target>& results,
          const LayoutCosts& layouts, PlanBuilder& builder);

  /// Whoever computes `value` has to leave it there. An accumulated value cannot be read back.
  std::optional<Target> of(const ir::Value& value) const;
  /// Whether the node's inputs are written so that nothing is left for it to do.
  bool is_done_by_inputs(const ir::Node& node) const { return done_by_inputs_.contains(node.id()); }
  /// Whether the result at this position is computed in place. Otherwise it has to be copied there.
  bool is_in_place(size_t result) const { return in_place_[result]; }

 private:
  bool offer(const ir::Value& value, const Target& target);
  bool can_accumulate(const ir::Value& value) const;

  const ir::ValueMap<int>& uses_;
  ir::ValueMap<Target> targets_;
  std::unordered_set<int64_t> done_by_inputs_;
  std::vector<bool> in_place_;
};

}  // namespace plait::compiler
