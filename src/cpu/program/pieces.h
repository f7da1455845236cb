#pragma once

#include <functional>

#include "ir/graph.h"

namespace plait::cpu {

/// An unoptimized plan takes about 4 KB for each node, ten times what the node does. A longer graph runs in pieces.
inline constexpr size_t kLongestWholeGraph = 100'000;

using Evaluator = std::function<std::vector<Array>(const ir::Graph& piece)>;

/// Runs `graph`, which has no parameters, a few thousand nodes at a time. Gives the last piece, which is still to run.
/// The pieces of an unrolled loop are often alike, and then share a plan.
ir::Graph run_up_to_last_piece(const ir::Graph& graph, const Evaluator& evaluate);

}  // namespace plait::cpu
