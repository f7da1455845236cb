#include "onnx/decompose.h"

#include <algorithm>

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "transforms/control_flow.h"
#include "transforms/subgraphs.h"

namespace plait::onnx {
namespace {

using namespace ir;

constexpr int64_t kMostUnrolledSteps = 8;
/// Beyond this a scatter is cheaper than one pass for each position in the window.
constexpr int64_t kLargestUnrolledWindow = 16;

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

/// The position that each element of each window reads.
Value window_positions(Size count, Size window, int64_t step, int64_t dilation) {
  return iota({count, window}, 0) * step + iota({count, window}, 1) * dilation;
}

Value read_windows(const Node& node) {
  Value x = node.input(0);
  const int64_t rank = x.rank();
  const Ints& axes = node[attr::axes];
  // The axes of the result, in the order in which `x` has them.
  Ints order = range(rank);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t at = position(order, axes[i]);
    const Size count = node.types()[0].shape[axes[i]];
    const Size window = node[attr::window][i];
    if (node[attr::dilations][i] == 1 && window.known() == node[attr::steps][i]) {
      x = reshape(slice_axis(x, at, 0, count * window), inserted(placed(x.shape(), {at}, {count}), at + 1, window));
      order = inserted(order, at + 1, rank + i);
    } else {
      // With the positions innermost, runs stay contiguous.
      const Value index = window_positions(count, window, node[attr::steps][i], node[attr::dilations][i]);
      x = take(x, transpose(index, {1, 0}), at);
      order = inserted(order, at, rank + i);
    }
  }
  return transpose(x, inverse_permutation(order));
}

/// Adds up the windows that run along the first axis of `x`, and are counted along axis `axis` of the others.
Value fold_axis(const Value& x, int64_t axis, Size extent, int64_t step, int64_t dilation) {
  const Size window = x.shape()[0];
  const Shape entry = part(x.shape(), 1);
  const Value nothing = zeros({x.dtype(), placed(entry, {axis}, {extent})});
  if (!window.known() || window.value() > kLargestUnrolledWindow) {
    const Value index =
        broadcast_to(window_positions(entry[axis], window, step, dilation), join(part(entry, 0, axis + 1), {window}));
    return scatter(nothing, index, move_axis(x, 0, axis + 1), axis, Combiner::add);
  }
  if (dilation == 1 && window.value() == step && provably_equal(entry[axis] * step, extent)) {
    return reshape(move_axis(x, 0, axis + 1), nothing.shape());
  }
  Value total = nothing;
  for (int64_t k = 0; k < window.value(); ++k) {
    const Value term = update_slice(nothing, reshape(slice_axis(x, 0, k, 1), entry),
                                    placed(Shape(entry.size()), {axis}, {k * dilation}),
                                    placed(Ints(entry.size(), 1), {axis}, {step}));
    total = k == 0 ? term : total + term;
  }
  return total;
}

Value fold_windows(const Node& node) {
  const Shape& shape = node[attr::shape];
  const Ints& axes = node[attr::axes];
  Value x = transpose(node.input(0), join(range(std::ssize(shape), node.input(0).rank()), range(std::ssize(shape))));
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t windows_left = std::ssize(axes) - 1 - i;
    x = fold_axis(x, windows_left + axes[i], shape[axes[i]], node[attr::steps][i], node[attr::dilations][i]);
  }
  return x;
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
  if (node.is(kWindows)) return {read_windows(node)};
  if (node.is(kFold)) return {fold_windows(node)};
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
  for (const auto rule : {decompose_movement, decompose_math, decompose_contraction, decompose_linalg}) {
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
  const Values results = first_decomposition(outputs[0].node());
  return results.empty() ? outputs : call(Graph(inputs, results), inputs, decomposed);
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

Value take(const Value& x, const Value& index, int64_t axis) {
  return gather(x, broadcast_to(index, join(part(x.shape(), 0, axis), index.shape())), axis);
}

Graph decompose(const Graph& graph) { return rebuild(rebuild(graph, find_convolution), decomposed); }

}  // namespace plait::onnx
