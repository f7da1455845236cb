#pragma once

#include "ir/graph.h"

namespace plait::rewrite {

/// Whether `graph` provably gives the same whichever sign the `eigh` or `svd` `decomposition` gives each vector.
bool ignores_vector_signs(const ir::Graph& graph, const ir::Node& decomposition);

}  // namespace plait::rewrite
