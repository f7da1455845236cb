#include "rewrite/patterns.h"

namespace plait::rewrite {

using namespace ir;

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

}  // namespace plait::rewrite
