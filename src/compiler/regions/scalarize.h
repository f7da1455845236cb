#pragma once

#include <limits>

#include "compiler/regions/region.h"

namespace plait::compiler {

/// Whether the node's value or one of its shapes is symbolic.
bool depends_on_sizes(const ir::Node& node);

/// Whether the node is of a kind that `scalarize` takes, and small enough once an axis of `extent` is taken out.
bool can_scalarize(const ir::Node& node, Size extent);

/// `example` unrolled into single elements, in an order that keeps few of them live. Nothing if that takes more than
/// `longest` instructions, or too long to compile.
std::optional<ScalarProgram> scalarize(const ir::Graph& example,
                                       double longest = std::numeric_limits<double>::infinity());

}  // namespace plait::compiler
