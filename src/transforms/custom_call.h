#pragma once

#include <functional>
#include <string>

#include "ir/graph.h"

namespace plait::ir {

/// Derivative rules for one example. They are traced only when a transform needs them, and what they build can be
/// differentiated again. A null tangent or cotangent is a symbolic zero, in arguments and in results.
/// By then a transform may have replaced the values around the call, so a rule reads those through its arguments.
struct CustomRules {
  std::string name;

  /// The outputs' tangents, linear in `tangents`. Without `backward`, reverse mode transposes it.
  std::function<Values(const Values& inputs, const Values& outputs, const Values& tangents)> jvp;

  /// The inputs' cotangents, in PyTorch's convention. It need not be linear, and is applied per example before any sum.
  std::function<Values(const Values& inputs, const Values& outputs, const Values& cotangents)> backward;
};

/// `body(inputs)`, differentiated by `rules` instead of through the body. It stays one node under `batch` and `jvp`.
Values custom_call(const Function& body, const Values& inputs, CustomRules rules);
extern const Primitive kCustomCall;  // name, body, rules

/// The identity, with a zero derivative in reverse mode only.
Value stop_reverse(const Value& x);
extern const Primitive kStopReverse;

/// `graph` with every custom call replaced by its body, and without `stop_reverse`, in subgraphs too.
/// No derivative may be taken afterwards.
Graph inline_calls(const Graph& graph);
/// False if `inline_calls` has nothing to do.
bool may_have_calls(const Graph& graph);

}  // namespace plait::ir
