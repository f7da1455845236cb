#include <cmath>

#include "rewrite/patterns.h"
#include "rewrite/simplify/identities.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// The input of the unary `primitive`, if that made `x`; null otherwise.
Value under(const Primitive& primitive, const Value& x) {
  const Indexed core = peel(in_order(x));
  if (!core.value.is(primitive)) return {};
  return place({core.value.node().input(0), core.labels}, range(x.rank()), x.shape());
}

bool is_repeated(const Value& x) { return peel(in_order(x)).value.rank() < x.rank(); }

/// Whether `x + zero` is `x`. Adding a floating +0 changes -0.
bool adds_nothing(const Value& zero, bool negated = false) {
  if (zero.is(kZeros)) return true;
  if (!is_uniform(zero, 0) || is_complex(zero.dtype())) return false;
  return !is_floating(zero.dtype()) || std::signbit(uniform_value(zero)->to_double()) != negated;
}

/// Arithmetic in double rounds to a narrower dtype as that dtype's own would. The back end folds the rest.
Value of_literals(const Node& node) {
  if (!std::ranges::all_of(node.inputs(), [](const Value& x) { return x.is(kLiteral); })) return {};
  const DType dtype = node.types()[0].dtype;
  const Scalar first = node.input(0).node()[attr::number];
  if (node.is(kConvert)) return literal(first.rounded_to(dtype), dtype);
  if (node.is(kNot) && dtype == bool_) return literal(!first.to_bool(), dtype);
  if (!is_floating(dtype)) return {};
  const double a = first.to_double();
  const double b = node.inputs().back().node()[attr::number].to_double();
  if (node.is(kNeg)) return literal(-a, dtype);
  if (node.is(kAdd)) return literal(a + b, dtype);
  if (node.is(kSub)) return literal(a - b, dtype);
  if (node.is(kMul)) return literal(a * b, dtype);
  return node.is(kDiv) ? literal(a / b, dtype) : Value();
}

/// An operation that keeps the zeros off a diagonal runs on the diagonal alone.
Value on_diagonal(const Node& node) {
  std::optional<std::pair<int64_t, int64_t>> pair;
  Flags zero;
  for (int64_t i = 0; i < std::ssize(node.inputs()); ++i) {
    const std::optional<Diagonal> own = as_diagonal(in_order(node.input(i)));
    if (own && !pair) pair = std::minmax(own->label, own->twin);
    zero.push_back(counts_as_zero(node, i) ||
                   (own && pair == std::pair<int64_t, int64_t>(std::minmax(own->label, own->twin))));
  }
  if (!pair || !yields_zero(node, zero)) return {};
  Values inputs;
  for (const Value& input : node.inputs()) inputs.push_back(diagonal(input, pair->first, pair->second));
  return embed_diagonal(reapply(node, std::move(inputs))[0], pair->first, pair->second);
}

Value of_choice(const Node& node) {
  const Value& condition = node.input(0);
  Values inputs = node.inputs();
  if (const std::optional<Scalar> known = uniform_value(condition)) return inputs[known->to_bool() ? 1 : 2];
  if (inputs[1] == inputs[2]) return inputs[1];
  if (inputs[1].dtype() == bool_ && is_uniform(inputs[2], false)) return condition & inputs[1];
  if (const Value opposite = under(kNot, condition)) return reapply(node, {opposite, inputs[2], inputs[1]})[0];
  for (const int branch : {1, 2}) {
    const Node& inner = inputs[branch].node();
    if (!is_any(inner, {&kWhere, &kSelect}) || inner.input(0) != condition) continue;
    const Primitive& stricter = inner.is(kWhere) ? kWhere : node.primitive();
    inputs[branch] = Value(inner.input(branch));
    return apply(stricter, std::move(inputs));
  }
  return {};
}

/// Whether `wide` holds every value of `narrow`.
bool widens(DType narrow, DType wide) {
  return promote_types(narrow, wide) == wide && (narrow == bool_ || is_inexact(narrow) == is_inexact(wide));
}

Value of_unary(const Node& node) {
  const Value& x = node.input(0);
  if (is_any(node, {&kNeg, &kNot, &kConj})) return under(node.primitive(), x);
  if (x.is(kComplex) && is_any(node, {&kReal, &kImag})) return x.node().input(node.is(kReal) ? 0 : 1);
  if (node.is(kConvert) && x.is(kConvert) && widens(x.node().input(0).dtype(), x.dtype())) {
    return convert(x.node().input(0), node.types()[0].dtype);
  }
  return {};
}

/// For a commutative `node`, whose inputs are `x` and `other` in either order.
Value of_commutative(const Node& node, const Value& x, const Value& other) {
  const DType dtype = x.dtype();
  if (is_any(node, {&kAdd, &kOr, &kXor}) && adds_nothing(other)) return x;
  if (node.is(kMul) && is_uniform(other, 1)) return x;
  if (node.is(kMul) && is_uniform(other, -1)) return -x;
  if (is_any(node, {&kMul, &kAnd}) && !is_inexact(dtype) && is_uniform(other, 0)) return other;
  if (dtype == bool_ && is_any(node, {&kAnd, &kOr}) && is_uniform(other, true)) return node.is(kAnd) ? x : other;
  const Value negated = under(kNeg, other);
  if (negated && node.is(kAdd)) return x == other ? -(negated + negated) : x - negated;
  // A negation moves to the smaller factor, or else outward, where a sum will absorb it.
  if (!negated || !node.is(kMul) || is_repeated(other)) return {};
  return is_repeated(x) ? -x * negated : -(x * negated);
}

Value of_binary(const Node& node) {
  const Value& a = node.input(0);
  const Value& b = node.input(1);
  if (a == b && is_any(node, {&kAnd, &kOr, &kMaximum, &kMinimum})) return a;
  if (a == b && node.is(kMul) && a.is(kAbs) && !is_complex(a.node().input(0).dtype())) {
    return a.node().input(0) * a.node().input(0);
  }
  if (is_any(node, {&kDiv, &kPow}) && is_uniform(b, 1)) return a;
  if (node.is(kPow) && is_uniform(b, 2)) return a * a;
  if (node.is(kSub)) {
    if (adds_nothing(b, /*negated=*/true)) return a;
    if (a.is(kZeros)) return -b;
    const Value negated = under(kNeg, b);
    return negated ? a + negated : Value();
  }
  const Value simpler = of_commutative(node, a, b);
  return simpler ? simpler : of_commutative(node, b, a);
}

}  // namespace

Value elementwise_identities(const Node& node) {
  if (!node.primitive().elementwise) return {};
  Flags zero;
  for (const Value& input : node.inputs()) zero.push_back(input.is(kZeros));
  if (yields_zero(node, zero)) return zeros(node.types()[0]);
  if (Value number = of_literals(node)) return number;

  const size_t arity = node.inputs().size();
  const Value simpler = arity == 1 ? of_unary(node) : arity == 2 ? of_binary(node) : of_choice(node);
  return simpler ? simpler : on_diagonal(node);
}

}  // namespace plait::rewrite
