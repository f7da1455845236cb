// Diagonals, updates, and the reductions and running combinations that ONNX Runtime lacks or rounds.

#include "onnx/decompose.h"
#include "primitives/builder.h"
#include "primitives/rules.h"
#include "transforms/control_flow.h"

namespace plait::onnx {
namespace {

using namespace ir;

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

}  // namespace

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

}  // namespace plait::onnx
