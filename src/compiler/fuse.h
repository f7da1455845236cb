#pragma once

#include "ir/graph.h"

namespace plait::compiler {

/// Whether the node can be part of a loop's body: it is elementwise, a gather or a reduction.
bool is_loopable(const ir::Node& node);
/// The shape that such a node loops over.
const Shape& loop_shape(const ir::Node& node);

/// Partitions the nodes into groups, each in program order, and puts the groups in an order in which they can run.
/// A group is one node, or loopable nodes of one loop shape whose reductions share their axes. Nothing is recomputed.
std::vector<ir::Nodes> fuse(const ir::Graph& graph);

}  // namespace plait::compiler
