#pragma once

#include "compiler/machine.h"
#include "ir/graph.h"

namespace plait::compiler {

/// Rewrites what has no kernel of its own in terms of what has. Afterwards every `contract` is a true matrix product
/// in float32 or float64, no reduction is in half precision, and checks are `kReport`s.
ir::Graph legalize(const ir::Graph& graph, const Machine& machine);

/// A `contract` to float32, whose factors hold two bfloat16s, neighbours in the sum, in the bits of each element.
extern const ir::Primitive kContractPairs;

/// Throws for a failed check. Its inputs are the first failing row-major position, or `kNoFailure`, then the check's
/// details. Its attributes are the check's, and `shape`.
extern const ir::Primitive kReport;
inline constexpr int64_t kNoFailure = std::numeric_limits<int64_t>::max();

}  // namespace plait::compiler
