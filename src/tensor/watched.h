#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace plait {

/// The results of `graph` as fresh, contiguous arrays, computed node by node. Throws `FloatingPointError` if one holds
/// a NaN that a node with an origin made. A NaN that came in with the data is no fault, nor is one that reaches no
/// result, such as that of a branch which `where` discards.
std::vector<Array> run_watched(const ir::Graph& graph, std::span<const Array> arguments = {});

}  // namespace plait
