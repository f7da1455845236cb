#include "primitives/tangent.h"

#include "primitives/builder.h"
#include "primitives/rules.h"

namespace plait::ir {
namespace {

bool is_filled_with(const Value& mask, bool truth) {
  std::optional<Scalar> number = uniform_value(mask);
  return number && number->to_bool() == truth;
}

bool are_complementary(const Value& a, const Value& b) {
  return a && b && ((a.is(kNot) && a.node().input(0) == b) || (b.is(kNot) && b.node().input(0) == a));
}

bool is_nonempty(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](Size size) { return provably_less(0, size); });
}

/// Whether the way `mask` was made shows that every line along `axes` has a live element. Without this, picking one
/// entry of a softmax would leave a mask that is always true on everything before it.
bool meets_every_line(const Value& mask, const Ints& axes) {
  const Node& node = mask.node();
  if (node.is(kTranspose)) return meets_every_line(node.input(0), pick(node[attr::axes], axes));
  if (node.is(kScatter)) {
    return contains(axes, node[attr::axis]) && is_filled_with(node.input(2), true) &&
           is_nonempty(node.input(2).shape()) && is_nonempty(mask.shape());
  }
  if (node.is(kUpdateSlice)) {
    const Shape& extent = node.input(1).shape();
    return is_filled_with(node.input(1), true) && is_nonempty(pick(extent, axes)) &&
           provably_equal(omit(extent, axes), omit(mask.shape(), axes));
  }
  if (node.is(kEmbedDiagonal)) {
    const Ints& pair = node[attr::axes];
    return is_filled_with(node.input(0), true) && contains(axes, pair[0]) != contains(axes, pair[1]);
  }
  return false;
}

}  // namespace

Value dense(const Tangent& t) { return t.live && !t.zeroed ? where(t.live, t.value, zeros(t.value.type())) : t.value; }

Value dense(const Tangent& t, const Type& type) { return t.is_zero() ? zeros(type) : dense(t); }

Tangent restricted(const Tangent& t, const Value& mask) {
  if (t.is_zero() || !mask) return t;
  return {t.value, t.live ? t.live & mask : mask};
}

Tangent operator-(const Tangent& t) {
  return each_keeping_zeros(t, [](const Value& x) { return -x; });
}

Tangent operator+(const Tangent& a, const Tangent& b) {
  if (a.is_zero()) return b;
  if (b.is_zero()) return a;
  if (a.live == b.live) return {a.value + b.value, a.live, a.zeroed && b.zeroed};
  if (are_complementary(a.live, b.live)) return {where(a.live, a.value, b.value)};
  return {dense(a) + dense(b), either_live(a.live, b.live), true};
}

Tangent operator-(const Tangent& a, const Tangent& b) {
  if (!a.is_zero() && !b.is_zero() && a.live == b.live) return {a.value - b.value, a.live, a.zeroed && b.zeroed};
  return a + -b;
}

Tangent operator*(const Tangent& t, const Value& factor) {
  return each(t, [&](const Value& x) { return x * factor; });
}

Value as_mask(const Value& condition) {
  Value core = condition;
  Ints axes = range(condition.rank());
  for (; core.is(kBroadcast); core = Value(core.node().input(0))) axes = pick(axes, core.node()[attr::axes]);
  return reshape(core, placed(Shape(condition.rank(), 1), axes, core.shape()));
}

Value explicit_mask(const Tangent& t, int64_t rank) {
  return t.live ? t.live : full(Shape(rank, 1), !t.is_zero(), bool_);
}

bool varies_along(const Value& mask, const Ints& axes) {
  return mask && std::any_of(axes.begin(), axes.end(), [&](int64_t axis) { return !is_one(mask.shape()[axis]); });
}

Value widened(const Value& mask, const Shape& shape, const Ints& axes) {
  return broadcast_to(mask, placed(mask.shape(), axes, pick(shape, axes)));
}

Value any_live(const Value& mask, const Ints& axes) {
  if (!mask || meets_every_line(mask, axes)) return {};
  return varies_along(mask, axes) ? reduce(mask, axes, Combiner::max) : reshape(mask, omit(mask.shape(), axes));
}

Value either_live(const Value& a, const Value& b) {
  if (!a || !b || are_complementary(a, b)) return {};
  return a == b ? a : a | b;
}

}  // namespace plait::ir
