#include "rewrite/patterns.h"

#include <cmath>

#include "primitives/rules.h"

namespace plait::rewrite {

using namespace ir;

namespace {

/// The axes of `to` that a reshape takes whole from `from`.
Ints reshaped_axes(const Shape& from, const Shape& to) {
  Ints axes(to.size(), kMixed);
  Size before_to = 1;
  for (size_t axis = 0; axis < to.size(); before_to *= to[axis++]) {
    Size before_from = 1;
    for (int64_t source = 0; source < std::ssize(from); before_from *= from[source++]) {
      const bool matches = provably_equal(before_from, before_to) && provably_equal(from[source], to[axis]);
      if (matches && !contains(axes, source)) axes[axis] = source;
    }
  }
  return axes;
}

/// Whether one unit in the last place of an input can change `node`'s result by a step: floor(49 * (1 / 49)) is 0.
bool is_discontinuous(const Node& node) {
  if (node.is(kConvert)) return !is_inexact(node.types()[0].dtype);
  return is_any(node, {&kFloor, &kRound, &kRem, &kSign, &kEqual, &kNotEqual, &kLess, &kLessEqual, &kArgsort});
}

Ints mixing(Ints axes, const Ints& mixed) {
  for (int64_t axis : mixed) axes[axis] = kMixed;
  return axes;
}

Ints indexing_axes(const Node& node, int64_t which) {
  const int64_t axis = node[attr::axis];
  const int64_t entries = node.input(1).rank() - axis;
  const int64_t row = node.input(0).rank() - axis - 1;
  const Ints row_axes = which == 1 ? Ints(row, kAbsent) : shifted(range(row), which == 0 ? axis + 1 : axis + entries);
  if (node.is(kScatter)) return join(join(range(axis), {kMixed}), row_axes);
  return join(which == 0 ? join(range(axis), Ints(entries, kAbsent)) : range(axis + entries), row_axes);
}

}  // namespace

Ints carried_axes(const Node& node, int64_t which) {
  static_assert(kAbsent == -1, "what `position` gives for an absent item");
  const Value& input = node.input(which);
  const Ints all = range(std::ssize(node.types()[0].shape));
  if (node.primitive().elementwise) return all;
  if (node.is(kTranspose)) return node[attr::axes];
  if (node.is(kBroadcast)) return positions(node[attr::axes], all);
  if (node.is(kReshape)) return reshaped_axes(input.shape(), node[attr::shape]);
  if (node.is(kReduce)) return complement(node[attr::axes], input.rank());
  if (node.is(kContract)) return positions(node[which == 0 ? attr::left : attr::right], node[attr::result]);
  if (node.is(kSlice) || node.is(kUpdateSlice)) return mixing(all, sliced_axes(node));
  if (node.is(kConcat) || node.is(kCumulate)) return mixing(all, {node[attr::axis]});
  if (node.is(kGather) || node.is(kScatter)) return indexing_axes(node, which);
  if (node.is(kFold)) return mixing(all, node[attr::axes]);
  if (node.is(kWindows)) return mixing(all, join(node[attr::axes], range(input.rank(), std::ssize(all))));
  if (node.is(kDiagonal)) return mixing(complement({node[attr::axes][1]}, input.rank()), {node[attr::axes][0]});
  if (node.is(kEmbedDiagonal)) return mixing(positions(omit(all, {node[attr::axes][1]}), all), node[attr::axes]);
  return mixing(all, all);
}

std::unordered_set<int64_t> needing_last_bit(const Graph& graph) {
  std::unordered_set<int64_t> exact;
  for (auto each = graph.nodes().rbegin(); each != graph.nodes().rend(); ++each) {
    const Node& node = **each;
    // A contraction or a sum rounds in an order of its own, so nothing behind it can count on a last bit.
    const bool is_exact = exact.contains(node.id()) && !node.is(kContract) && !is_sum(node);
    if (!is_exact && !is_discontinuous(node)) continue;
    for (const Value& input : node.inputs()) exact.insert(input.node().id());
  }
  return exact;
}

std::pair<Indexed, Indexed> factors_of(const Node& node) {
  if (node.is(kMul)) return {in_order(node.input(0)), in_order(node.input(1))};
  const Ints names = either(node[attr::result], node[attr::left]);
  return {{node.input(0), positions(names, node[attr::left])}, {node.input(1), positions(names, node[attr::right])}};
}

std::vector<Ints> linear_inputs(const Node& node) {
  if (is_any(node, {&kMul, &kContract})) return {{0}, {1}};
  if (is_any(node, {&kAdd, &kSub, &kUpdateSlice, &kConcat})) return {range(std::ssize(node.inputs()))};
  if (is_any(node, {&kWhere, &kSelect})) return {{1, 2}};
  if (is_view(node) || is_any(node, {&kNeg, &kDiv, &kEmbedDiagonal, &kFold, &kGather})) return {{0}};
  if (!is_any(node, {&kReduce, &kCumulate, &kScatter}) || node[attr::combiner] != Combiner::add) return {};
  return {node.is(kScatter) ? Ints{0, 2} : Ints{0}};
}

bool is_any(const Node& node, std::initializer_list<const Primitive*> primitives) {
  return std::ranges::find(primitives, &node.primitive()) != primitives.end();
}

bool is_view(const Node& node) {
  return is_any(node, {&kBroadcast, &kTranspose, &kReshape, &kSlice, &kDiagonal, &kWindows});
}

bool is_sum(const Node& node) { return node.is(kReduce) && node[attr::combiner] == Combiner::add; }

bool is_uniform(const Value& x, Scalar number) {
  const std::optional<Scalar> own = uniform_value(x);
  return own && own->to_complex() == number.to_complex();
}

bool yields_zero(const Node& node, const Flags& zero) {
  if (is_any(node, {&kNeg, &kDiv, &kConvert, &kReal, &kImag, &kConj})) return zero[0];
  if (is_any(node, {&kMul, &kAnd})) return zero[0] || zero[1];
  if (is_any(node, {&kAdd, &kSub, &kOr, &kComplex})) return zero[0] && zero[1];
  return is_any(node, {&kWhere, &kSelect}) && zero[1] && zero[2];
}

bool counts_as_zero(const Node& node, int64_t which) {
  const Value& x = node.input(which);
  if (x.is(kZeros)) return true;
  if (which == 0 || !is_any(node, {&kWhere, &kSelect}) || !is_floating(x.dtype())) return false;
  return is_uniform(x, 0) && !std::signbit(uniform_value(x)->to_double());
}

Ints sliced_axes(const Node& node) {
  const Shape& whole = node.input(0).shape();
  const Shape& part = node.is(kSlice) ? node[attr::shape] : node.input(1).shape();
  Ints axes = range(std::ssize(whole));
  std::erase_if(axes, [&](int64_t axis) {
    return provably_equal(part[axis], whole[axis]) && (node[attr::steps][axis] == 1 || provably_equal(part[axis], 1));
  });
  return axes;
}

std::optional<Diagonal> as_diagonal(const Indexed& x) {
  const auto [value, labels] = peel(x);
  if (value.is(kDelta))
    return Diagonal{{full({value.shape()[0]}, 1, value.dtype()), {labels[0]}}, labels[0], labels[1]};
  if (!value.is(kEmbedDiagonal)) return std::nullopt;
  const Ints& axes = value.node()[attr::axes];
  return Diagonal{{value.node().input(0), omit(labels, {axes[1]})}, labels[axes[0]], labels[axes[1]]};
}

bool is_mostly_zeros(const Value& x) {
  return x.is(kUpdateSlice) && x.node().input(0).is(kZeros) &&
         provably_less(2 * numel(x.node().input(1).shape()) - 1, numel(x.shape()));
}

Value with_zeros_outermost(const Value& x) {
  if (!x.is(kReshape)) return x;
  const Value& source = x.node().input(0);
  if (!source.is(kEmbedDiagonal) && !is_mostly_zeros(source)) return x;
  const Node& inner = source.node();
  const Ints old_axes = inner.is(kEmbedDiagonal) ? inner[attr::axes] : sliced_axes(inner);
  const Ints axes = positions(carried_axes(x.node(), 0), old_axes);
  if (contains(axes, kAbsent)) return x;
  if (inner.is(kEmbedDiagonal)) {
    // The axes before the second of the pair hold as many elements as before, so the order is still row-major.
    return embed_diagonal(reshape(inner.input(0), omit(x.shape(), {axes[1]})), axes[0], axes[1]);
  }
  const Value update = reshape(inner.input(1), placed(x.shape(), axes, pick(inner.input(1).shape(), old_axes)));
  return update_slice(zeros(x.type()), update, placed(Shape(x.rank(), 0), axes, pick(inner[attr::starts], old_axes)),
                      placed(Ints(x.rank(), 1), axes, pick(inner[attr::steps], old_axes)));
}

}  // namespace plait::rewrite
