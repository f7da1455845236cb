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

Value read_diagonal(const Value& x, int64_t first, int64_t second) {
  const Size length = x.shape()[first];
  const Value merged =
      reshape(move_axis(x, second, first + 1), placed(omit(x.shape(), {second}), {first}, {length * length}));
  return take(merged, iota(length) * size_value(length + 1), first);
}

Value write_diagonal(const Value& x, const Shape& shape, int64_t first, int64_t second) {
  return select(equal(iota(shape, first), iota(shape, second)),
                broadcast(x, shape, complement({second}, std::ssize(shape))), 0);
}

/// Leaves only the kind that pads: upward steps, into a uniform base.
Values simpler_update(const Node& node) {
  const Value& base = node.input(0);
  const Value& update = node.input(1);
  Shape starts = node[attr::starts];
  Ints steps = node[attr::steps];
  Ints reversed;
  Ints partial;
  for (int64_t axis = 0; axis < base.rank(); ++axis) {
    if (!provably_equal(update.shape()[axis], base.shape()[axis])) partial.push_back(axis);
    if (steps[axis] > 0) continue;
    reversed.push_back(axis);
    starts[axis] += max(update.shape()[axis] - 1, 0) * steps[axis];
    steps[axis] = -steps[axis];
  }
  if (!reversed.empty()) return {update_slice(base, flip(update, reversed), starts, steps)};
  if (uniform_value(base)) return {};
  if (partial.size() == 1 && steps[partial[0]] == 1) {
    const int64_t axis = partial[0];
    const Size end = starts[axis] + update.shape()[axis];
    return {
        concat({slice_axis(base, axis, 0, starts[axis]), update, slice_axis(base, axis, end, base.shape()[axis] - end)},
               axis)};
  }
  const Value written =
      update_slice(full(base.shape(), false, bool_), full(update.shape(), true, bool_), starts, steps);
  return {select(written, update_slice(zeros(base.type()), update, starts, steps), base)};
}

Value running(const Value& x, int64_t axis, Combiner combiner) {
  const Value entries = move_axis(x, axis, 0);
  const auto step = [&](const Values& in) { return Values(2, apply(elementwise_of(combiner), in)); };
  const Value start = full(part(entries.shape(), 1), identity_of(combiner, x.dtype()), x.dtype());
  return move_axis(scan(step, {start}, {entries}, entries.shape()[0])[1], 0, axis);
}

/// ONNX Runtime adds and multiplies integers in floating point when it reduces them.
Value exact_reduction(const Node& node) {
  const Value& x = node.input(0);
  const Ints& axes = node[attr::axes];
  const Size count = numel(pick(x.shape(), axes));
  const Shape& shape = node.types()[0].shape;
  const Value rows = reshape(transpose(x, join(axes, complement(axes, x.rank()))), {count, numel(shape)});
  if (node[attr::combiner] == Combiner::add)
    return reshape(apply(kMatrixProduct, {full({1, count}, 1, x.dtype()), rows}), shape);
  const auto step = [](const Values& in) { return Values{in[0] * in[1]}; };
  return reshape(scan(step, {full({numel(shape)}, 1, x.dtype())}, {rows}, count)[0], shape);
}

Values decompose_movement(const Node& node) {
  const Type& type = node.types()[0];
  if (node.is(kDelta)) return {write_diagonal(full({type.shape[0]}, 1, type.dtype), type.shape, 0, 1)};
  if (node.is(kDiagonal)) return {read_diagonal(node.input(0), node[attr::axes][0], node[attr::axes][1])};
  if (node.is(kEmbedDiagonal))
    return {write_diagonal(node.input(0), type.shape, node[attr::axes][0], node[attr::axes][1])};
  if (node.is(kUpdateSlice)) return simpler_update(node);
  if (node.is(kReduce) && is_integer(type.dtype) && node[attr::combiner] <= Combiner::mul)
    return {exact_reduction(node)};
  if (node.is(kCumulate) && node[attr::combiner] != Combiner::add) {
    return {running(node.input(0), node[attr::axis], node[attr::combiner])};
  }
  if ((node.is(kGather) || node.is(kScatter)) && provably_equal(node.input(0).shape()[node[attr::axis]], 0)) {
    return {zeros(type)};
  }
  return {};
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

/// A choice between a value and a bound, as in `relu` and `hardtanh`. Unlike `Where`, `Max` and `Min` do not branch.
Value find_clamp(const Node& node) {
  if (!node.is(kSelect) || !node.input(0).is(kLessEqual)) return {};
  const Values& compared = node.input(0).node().inputs();
  const Value &bound = node.input(1), &other = node.input(2);
  const auto number_in = [](const Value& x) { return uniform_value(x).value_or(std::nan("")).to_double(); };
  if (!is_floating(bound.dtype())) return {};
  if (number_in(compared[0]) == number_in(bound) && other == compared[1]) return minimum(other, bound);
  const bool is_capped = other.is(kMinimum) && other.node().input(0) == compared[0] &&
                         number_in(other.node().input(1)) >= number_in(bound);
  return number_in(compared[1]) == number_in(bound) && (other == compared[0] || is_capped) ? maximum(other, bound)
                                                                                           : Value();
}

/// ONNX Runtime folds a constant for each channel into a convolution, if it is the second operand of `Add` or `Mul`.
Value find_channel_arithmetic(const Node& node) {
  if (!node.is(kAdd) && !node.is(kSub) && !node.is(kMul)) return {};
  const Value &a = node.input(0), &b = node.input(1);
  if (!node.is(kSub)) return a.is(kBroadcast) && !b.is(kBroadcast) ? apply(node.primitive(), {b, a}) : Value();
  if (!b.is(kBroadcast) || b.dtype() != float32 || b.node()[attr::axes] != Ints{1}) return {};
  return a + broadcast(-b.node().input(0), b.shape(), {1});
}

Values recognized(const Node& original, Values inputs) {
  const Values outputs = reapply(original, std::move(inputs));
  for (const auto find : {find_convolution, find_pooling, find_clamp, find_channel_arithmetic}) {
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
