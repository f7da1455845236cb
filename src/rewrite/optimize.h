#pragma once

#include <functional>

#include "ir/graph.h"
#include "rewrite/shortcuts.h"

namespace plait::rewrite {

/// Evaluates values that depend on no parameter. The back end supplies it, since only the back end knows arithmetic.
using Folder = std::function<std::vector<Array>(const ir::Values&)>;

/// A cheaper graph with the same parameters, results and effects. `graph` holds no custom calls.
/// Folded constants may appear in it as `capture` leaves. Rewrites may reassociate, but never assume that data is
/// finite: only structural zeros fold. If it is the body of a scan, `steps` is how often it runs.
ir::Graph optimize(const ir::Graph& graph, const Folder& fold, Shortcuts shortcuts, int64_t steps = 1);

/// `outputs`, or equal values with equal derivatives in which the trace of a Hessian has collapsed. Differentiating
/// first would hide it. `inputs` are the values to differentiate by. No derivative may be taken by a value newer than
/// those, since it may be bypassed.
ir::Values optimize_for_differentiation(const ir::Values& inputs, const ir::Values& outputs);

}  // namespace plait::rewrite
