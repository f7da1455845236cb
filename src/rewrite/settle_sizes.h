#pragma once

#include "ir/graph.h"

namespace plait::rewrite {

/// A graph whose shapes fit together by their form alone, as the rewrites and the planner expect, and the equalities
/// under which it stands for the original.
struct SettledGraph {
  ir::Graph graph;
  std::vector<Guard> equalities;
};

/// Whether the shapes of `graph`, which is being traced, fit together by their form alone.
bool is_settled(const ir::Graph& graph);

/// A trace may have relied on two sizes being equal that are spelled differently. A symbol is then replaced by what it
/// equals, or failing that, every symbol by its value in `bindings`.
SettledGraph settle_sizes(const ir::Graph& graph, const Bindings& bindings);

}  // namespace plait::rewrite
