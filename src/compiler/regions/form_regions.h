#pragma once

#include "compiler/machine.h"
#include "ir/graph.h"

namespace plait::compiler {

/// Finds the parts of `graph` that are independent along one axis, apart from sums that leave them, and turns each
/// into one `kTiles` node where the cost model expects a gain.
ir::Graph form_regions(const ir::Graph& graph, const Machine& machine);

}  // namespace plait::compiler
