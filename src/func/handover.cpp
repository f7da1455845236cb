#include "func/handover.h"

#include <algorithm>

#include "core/axes.h"
#include "core/require.h"
#include "func/inspect.h"
#include "onnx/convert.h"
#include "onnx/decompose.h"
#include "primitives/builder.h"
#include "primitives/linalg.h"
#include "tensor/operation.h"
#include "tensor/recording.h"
#include "transforms/control_flow.h"
#include "transforms/custom_call.h"

namespace plait::flat {
namespace {

using namespace ir;

/// `graph` on new parameters, at the sizes being traced.
Graph pinned(const Graph& graph) {
  Values parameters;
  for (const Value& leaf : graph.parameters()) parameters.push_back(parameter(leaf.type()));
  EffectScope scope;
  Values results = call(graph, parameters);
  Graph fresh(std::move(parameters), std::move(results), scope.take());

  const GuardScope* guards = GuardScope::current();
  if (guards == nullptr || guards->bindings().empty()) return fresh;
  for (const auto& [symbol, extent] : guards->bindings()) symbol.value();
  return substitute(fresh, guards->bindings());
}

bool is_empty(const Value& x) { return numel(x.shape()).value() == 0; }

/// A divisor of 0 would trap, and so would -1 under the most negative dividend.
Value safe_division(const Primitive& primitive, const Value& a, const Value& b) {
  const Value is_safe = a.dtype() == uint8 ? b > 0 : (b > 0) | (b < -1);
  const Value result = apply(primitive, {a, select(is_safe, b, 1)});
  return &primitive == &kRem ? result : select(is_safe, result, a * b);
}

Values simplified(const Node& original, Values inputs) {
  if (is_control_flow(original)) {
    const auto body = std::make_shared<const Graph>(rebuild(*original[attr::body], simplified));
    return apply_all(original.primitive(), std::move(inputs), original.attributes().with(attr::body(body)));
  }
  const Values outputs = reapply(original, inputs);
  if (has_effect(original) || outputs.size() > 1) return outputs;
  const Node& node = outputs[0].node();
  const Type& type = outputs[0].type();

  if (node.is(kVariable) || node.is(kDetach)) return inputs;
  if (is_empty(outputs[0])) return {zeros(type)};
  if (std::ranges::any_of(inputs, is_empty)) {
    if (node.is(kGather) || node.is(kContract) || node.is(kFold)) return {zeros(type)};
    if (node.is(kScatter) || node.is(kUpdateSlice)) return {inputs[0]};
    if (node.is(kReduce)) return {full(type.shape, identity_of(node[attr::combiner], type.dtype), type.dtype)};
  }
  if ((node.is(kDiv) || node.is(kRem)) && is_integer(type.dtype)) {
    return {safe_division(node.primitive(), inputs[0], inputs[1])};
  }
  if (node.is(kPhilox)) return onnx::decompose_math(node);
  if (node.is(kPivotOrder)) return onnx::decompose_linalg(node);
  return node.is(kContract) ? onnx::decompose_contraction(node) : outputs;
}

}  // namespace

Tensor stand_in(const Tensor& meta) {
  const ImplRef base = make_base(value_of(meta));
  base->made_at = 0;  // Before every transform, so that all examples share it.
  return Tensor(base);
}

Handover hand_over(const Tensors& sources, const Tensors& outputs) {
  require<TraceError>(is_tracing(), "no transform is running on this thread");
  Recording& recording = *Recording::current();
  Handover handover;
  Values leaves;
  Values results = values_of(outputs);
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    leaves.push_back(initial_value(sources[i]));
    if (!was_written(sources[i])) continue;
    handover.written.push_back(i);
    results.push_back(value_of(sources[i]));
  }
  const Values effects = recording.take_effects();
  recording.undo(0);

  const Graph recorded(leaves, results, effects);
  for (const Node* node : recorded.nodes()) {
    if (node->is(kCapture)) {
      leaves.push_back(node->output());
      handover.constants.push_back(captured_array(*node));
    } else if (node->is(kParameter)) {
      require<TraceError>(node->output() == recording.key(), "a tensor's value is not available because it {}",
                          (*node)[attr::role]);
      handover.takes_key = true;
    }
  }
  if (handover.takes_key) leaves.push_back(recording.key());
  handover.graph = std::make_shared<const Graph>(inline_calls(pinned({leaves, results, effects})));
  return handover;
}

Graph for_tensor_library(const Graph& graph) {
  const auto with_convolutions = [](const Node& node, Values inputs) {
    const Values outputs = reapply(node, std::move(inputs));
    const Value found = node.is(kContract) ? onnx::find_convolution(outputs[0].node()) : Value();
    return found ? Values{found} : outputs;
  };
  return rebuild(rebuild(onnx::optimized(graph, /*unrolls=*/false), with_convolutions), simplified);
}

}  // namespace plait::flat
