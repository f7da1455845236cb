#pragma once

#include <functional>

#include "ir/graph.h"
#include "transforms/custom_call.h"

// What the rules of the primitives that hold subgraphs share.

namespace plait::ir {

Function as_function(const GraphRef& graph);

/// The rules of a custom call, and how many of its inputs they see. The others are what its body captured.
std::pair<CustomRules, int64_t> rules_of_call(const Node& node);

/// The results of `body` a second time, without the effects that they do not need.
Values recompute(const Graph& body, const Values& arguments);

/// `values`, with those at `positions` made variables.
Values with_variables(Values values, const Ints& positions);

/// `call`, for an example that takes part only if the 0-d bool `active` holds. Otherwise no check fails, no host
/// function is called, no loop goes on, and the results are unspecified; choosing against them by `where` keeps their
/// NaNs out of all derivatives.
Values call_masked(const Graph& graph, const Values& arguments, const Value& active);

/// `condition` as a 0-d bool. `name` is the caller's, for errors.
Value as_predicate(std::string_view name, const Value& condition);
/// Throws unless `values` have the types of `expected`. `mismatch` says what differs, as "the branches differ".
void require_same_types(const Values& values, const Values& expected, std::string_view mismatch);

}  // namespace plait::ir
