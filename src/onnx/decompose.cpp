#include "onnx/decompose.h"

#include <algorithm>
#include <cmath>

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "transforms/control_flow.h"

namespace plait::onnx {
namespace {

using namespace ir;

constexpr int64_t kMostUnrolledSteps = 8;

/// The dtype in which ONNX Runtime has kernels for arithmetic on `dtype`.
DType arithmetic_dtype(DType dtype) { return dtype < int32 ? int32 : compute_dtype(dtype); }

bool is_arithmetic(const Node& node) {
  if (node.is(kConvert) || node.is(kReinterpret) || node.is(kWhere) || node.is(kSelect)) return false;
  const bool is_logical = node.is(kNot) || node.is(kAnd) || node.is(kOr) || node.is(kXor);
  if (is_logical && node.input(0).dtype() == bool_) return false;
  return node.primitive().elementwise || node.is(kContract) || node.is(kReduce) || node.is(kCumulate) ||
         node.is(kScatter) || node.is(kArgsort) || node.is(kFold);
}

Values widened(const Node& node) {
  Values wide;
  for (const Value& x : node.inputs()) wide.push_back(convert(x, arithmetic_dtype(x.dtype())));
  if (wide == node.inputs()) return {};
  const DType dtype = node.types()[0].dtype;
  Value result = apply(node.primitive(), wide, node.attributes());
  // The extremum of nothing has to be that of the narrow dtype.
  if (node.is(kReduce) && !is_floating(dtype)) {
    const Combiner combiner = node[attr::combiner];
    result = apply(elementwise_of(combiner), {result, full_like(result, identity_of(combiner, dtype))});
  }
  return {convert(result, dtype)};
}

Values first_decomposition(const Node& node) {
  if (node.is(kVariable) || node.is(kDetach)) return node.inputs();
  if (is_arithmetic(node)) {
    if (Values results = widened(node); !results.empty()) return results;
  }
  for (const auto rule : {decompose_movement, decompose_windows, decompose_math, decompose_contraction,
                          decompose_linalg, put_off_transposes}) {
    if (Values results = rule(node); !results.empty()) return results;
  }
  return {};
}

Values decomposed(const Node& original, Values inputs) {
  if (is_control_flow(original)) {
    const auto body = std::make_shared<const Graph>(decompose(*original[attr::body]));
    return apply_all(original.primitive(), std::move(inputs), original.attributes().with(attr::body(body)));
  }
  const Values outputs = reapply(original, inputs);
  const auto is_empty = [](const Value& x) { return provably_equal(numel(x.shape()), 0); };
  if (outputs.size() == 1 && is_empty(outputs[0])) return {zeros(outputs[0].type())};
  // A rule may read any value behind its node. Those are done already, and older than this mark.
  const int64_t mark = parameter({bool_, {}}).id();
  const Values results = first_decomposition(outputs[0].node());
  if (results.empty()) return outputs;
  ValueMap<Value> done;
  const auto look_up = [&](Values values) {
    for (Value& value : values) value = value.id() < mark ? value : done.at(value.id());
    return values;
  };
  for (const Node* node : nodes_behind(results, mark)) {
    int64_t id = node->id();
    for (Value& value : decomposed(*node, look_up(node->inputs()))) done[id++] = std::move(value);
  }
  return look_up(results);
}

Values recognized(const Node& original, Values inputs) {
  const Values outputs = reapply(original, std::move(inputs));
  for (const auto find : {find_convolution, find_pooling, find_arithmetic}) {
    if (const Value found = find(outputs[0].node())) return {found};
  }
  const Values found = find_lstm(outputs[0].node());
  return found.empty() ? outputs : found;
}

}  // namespace

Values repeat(Size count, Values state, const std::function<Values(const Value&, const Values&)>& step, bool reverse) {
  if (count.known() && count.value() <= kMostUnrolledSteps) {
    for (int64_t k = 0; k < count.value(); ++k) state = step(size_value(reverse ? count - 1 - k : k), state);
    return state;
  }
  const auto scanned = [&](const Values& in) { return step(in.back(), part(in, 0, std::ssize(state))); };
  return scan(scanned, state, {iota(count)}, count, reverse);
}

Types declared_type(const Values& inputs, const Attributes& attributes) {
  return {{inputs[0].dtype(), attributes[attr::shape]}};
}

Value take(const Value& x, const Value& index, int64_t axis) {
  return gather(x, broadcast_to(index, join(part(x.shape(), 0, axis), index.shape())), axis);
}

Graph decompose(const Graph& graph) { return rebuild(rebuild(graph, recognized), decomposed); }

}  // namespace plait::onnx
