// A transpose is a copy in ONNX, and a slow one if it moves the last axis. So each is put off: what reads a transposed
// value works on it as it lies, and the result counts as transposed instead. Most then cancel, or end in a product.

#include <algorithm>

#include "onnx/decompose.h"
#include "primitives/builder.h"
#include "primitives/rules.h"

namespace plait::onnx {
namespace {

using namespace ir;

/// A runtime pays for each run of neighbouring elements about what it does for this many elements.
constexpr int64_t kShortRun = 16;
/// So many short runs are worth a transpose.
constexpr int64_t kManyRuns = 256;

/// The axes of `x` from the outermost in memory to the innermost.
Ints memory_order(const Value& x) {
  return x.is(kTranspose) ? inverse_permutation(x.node()[attr::axes]) : range(x.rank());
}

/// The inverse of `transpose(x, order)`.
Values put_back(const Value& x, const Ints& order) { return {transpose(x, inverse_permutation(order))}; }

Ints without_units(Ints axes, const Shape& shape) {
  std::erase_if(axes, [&](int64_t axis) { return is_one(shape[axis]); });
  return axes;
}

bool is_short(Size run) { return provably_less(run, kShortRun); }

/// The order that most of `values` lie in. One that is broadcast can lie in any.
Ints common_order(const Values& values) {
  std::vector<Ints> orders;
  for (const Value& x : values) {
    if (!x.is(kBroadcast) && !x.is(kZeros)) orders.push_back(memory_order(x));
  }
  const Shape& shape = values[0].shape();
  const auto merit = [&](const Ints& order) {
    const Ints axes = without_units(order, shape);
    return std::pair(!axes.empty() && !is_short(shape[axes.back()]), std::ranges::count(orders, order));
  };
  return orders.empty() ? range(std::ssize(shape)) : std::ranges::max(orders, {}, merit);
}

/// A broadcast ends a run where it begins. If those would be short, a long axis becomes the innermost.
Ints order_for_broadcasts(const Node& node) {
  Ints order = common_order(node.inputs());
  const Shape& shape = node.types()[0].shape;
  const auto varies = [&](const Value& x, int64_t axis) {
    return !uniform_value(x) && (!x.is(kBroadcast) || contains(x.node()[attr::axes], axis));
  };
  Ints axes = without_units(order, shape);
  std::erase_if(axes, [&](int64_t axis) {
    return std::ranges::none_of(node.inputs(), [&](const Value& x) { return varies(x, axis); });
  });
  Size run = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend() && is_short(run); run *= shape[*axis++]) {
    const auto breaks = [&](const Value& x) { return varies(x, *axis) != varies(x, axes.back()); };
    if (std::ranges::none_of(node.inputs(), breaks)) continue;
    const int64_t longest = std::ranges::max(axes, {}, [&](int64_t each) { return estimate(shape[each]); });
    const auto place = std::ranges::find(order, longest);
    if (estimate(shape[longest]) >= kManyRuns) std::rotate(place, place + 1, order.end());
    break;
  }
  return order;
}

/// Where many tables share their indices and have short rows, the rows of all become one.
Values index_across_tables(const Node& node) {
  const Value &table = node.input(0), &index = node.input(1);
  const int64_t axis = node[attr::axis];
  const auto is_of_batch = [&](int64_t each) { return each < axis; };
  if (!index.is(kBroadcast) || std::ranges::any_of(index.node()[attr::axes], is_of_batch) ||
      !is_short(numel(part(table.shape(), axis + 1))) || estimate(numel(part(table.shape(), 0, axis))) < kManyRuns) {
    return {};
  }
  const auto batch_last = [&](int64_t rank) { return join(range(axis, rank), range(axis)); };
  const auto turned = [&](const Value& x) { return transpose(x, batch_last(x.rank())); };
  const Value shared =
      broadcast(index.node().input(0), part(index.shape(), axis), shifted(index.node()[attr::axes], -axis));
  const Value result = node.is(kGather)
                           ? gather(turned(table), shared, 0)
                           : scatter(turned(table), shared, turned(node.input(2)), 0, node[attr::combiner]);
  return put_back(result, batch_last(result.rank()));
}

Values each_transposed(Values values, const Ints& order) {
  for (Value& x : values) x = transpose(x, order);
  return values;
}

Values merge_transpose(const Node& node) {
  const Value& x = node.input(0);
  const Ints& axes = node[attr::axes];
  const Type& type = node.types()[0];
  if (x.is(kTranspose)) return {transpose(x.node().input(0), pick(x.node()[attr::axes], axes))};
  if (x.is(kZeros)) return {zeros(type)};
  if (x.is(kBroadcast)) {
    const Ints places = positions(axes, x.node()[attr::axes]);
    return {broadcast(transpose(x.node().input(0), positions(places, sorted(places))), type.shape, sorted(places))};
  }
  return std::ranges::is_sorted(without_units(axes, x.shape())) ? Values{reshape(x, type.shape)} : Values();
}

/// Possible if the axes that it merges lie side by side.
Values reshape_as_it_lies(const Value& x, const Shape& shape) {
  const Ints order = without_units(memory_order(x), x.shape());
  const Ints from = sorted(order), to = without_units(range(std::ssize(shape)), shape);
  // For the first of each run of `from` that holds the same elements as a run of `to`: that run.
  std::vector<Ints> runs(x.rank());
  for (int64_t i = 0, j = 0; i < std::ssize(from);) {
    const auto run_of = [](const Ints& axes, int64_t first, int64_t count) {
      return pick(axes, range(first, first + count));
    };
    int64_t taken = 0, given = 0;
    for (int64_t a = 1; i + a <= std::ssize(from) && taken == 0; ++a) {
      if (position(order, from[i + a - 1]) != position(order, from[i]) + a - 1) return {};
      for (int64_t b = 1; j + b <= std::ssize(to) && taken == 0; ++b) {
        if (provably_equal(numel(pick(x.shape(), run_of(from, i, a))), numel(pick(shape, run_of(to, j, b))))) {
          std::tie(taken, given) = std::pair(a, b);
        }
      }
    }
    if (taken == 0) return {};
    runs[from[i]] = run_of(to, j, given);
    i += taken;
    j += given;
  }
  Ints laid;
  for (const int64_t axis : order) laid = join(std::move(laid), runs[axis]);
  if (laid.size() != to.size()) return {};
  laid = join(complement(laid, std::ssize(shape)), laid);
  return put_back(reshape(x.node().input(0), pick(shape, laid)), laid);
}

/// Parts that would be interleaved in short runs go end to end instead.
Values concat_as_they_lie(const Node& node) {
  const int64_t axis = node[attr::axis];
  Ints order = common_order(node.inputs());
  const auto inner = std::ranges::find(order, axis);
  const auto has_short_runs = [&](const Value& part) {
    return is_short(numel(pick(part.shape(), Ints(inner, order.end()))));
  };
  const bool is_large = !provably_less(numel(pick(node.types()[0].shape, Ints(order.begin(), inner))), kManyRuns);
  if (is_large && std::ranges::all_of(node.inputs(), has_short_runs)) std::rotate(order.begin(), inner, inner + 1);
  if (std::ranges::is_sorted(order)) return {};
  return put_back(concat(each_transposed(node.inputs(), order), position(order, axis)), order);
}

}  // namespace

Values put_off_transposes(const Node& node) {
  if (node.is(kTranspose)) return merge_transpose(node);
  if (node.is(kConcat)) return concat_as_they_lie(node);
  if (node.is(kGather) || node.is(kScatter)) return index_across_tables(node);
  if (node.primitive().elementwise) {
    const Ints order = order_for_broadcasts(node);
    if (std::ranges::is_sorted(order)) return {};
    return put_back(reapply(node, each_transposed(node.inputs(), order))[0], order);
  }
  if (node.inputs().empty() || !node.inputs().back().is(kTranspose)) return {};

  const Value& x = node.inputs().back();
  const Value& laid = x.node().input(0);
  const Ints order = memory_order(x);
  if (node.is(kReshape)) return reshape_as_it_lies(x, node.types()[0].shape);
  if (node.is(kSlice)) {
    return put_back(
        slice(laid, pick(node[attr::starts], order), pick(node[attr::shape], order), pick(node[attr::steps], order)),
        order);
  }
  if (node.is(kUpdateSlice)) {
    return put_back(update_slice(transpose(node.input(0), order), laid, pick(node[attr::starts], order),
                                 pick(node[attr::steps], order)),
                    order);
  }
  if (node.is(kReduce)) {
    const Ints reduced = sorted(positions(order, node[attr::axes]));
    const Ints kept = omit(order, reduced);
    return put_back(reduce(laid, reduced, node[attr::combiner]), positions(sorted(kept), kept));
  }
  return {};
}

}  // namespace plait::onnx
