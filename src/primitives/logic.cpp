// Comparisons, bits and choices.

#include "primitives/elementwise_family.h"

namespace plait::ir {
namespace {

template <Domain domain>
Types comparison_type(const Values& inputs, const Attributes& /*attributes*/) {
  return {{bool_, shared_type(inputs, domain).shape}};
}

Types choice_type(const Values& inputs, const Attributes& /*attributes*/) {
  require_dtype(inputs[0].dtype(), bool_);
  require_dtype(inputs[2].dtype(), inputs[1].dtype());
  require_shape(inputs[0].shape(), inputs[1].shape());
  require_shape(inputs[2].shape(), inputs[1].shape());
  return {inputs[1].type()};
}

Value choose(const Primitive& primitive, const Value& condition, const Operand& a, const Operand& b) {
  Values branches = broadcast_operands({&a, &b}, condition.shape());
  return apply(primitive, {broadcast_to(condition, branches[0].shape()), branches[0], branches[1]});
}

Tangent select(const Value& condition, const Tangent& a, const Tangent& b) {
  if (b.is_zero()) return each_keeping_zeros(a, [&](const Value& x) { return ir::select(condition, x, 0); });
  if (a.is_zero()) return each_keeping_zeros(b, [&](const Value& x) { return ir::select(condition, 0, x); });
  return {ir::select(condition, dense(a), dense(b)), either_live(a.live, b.live), true};
}

}  // namespace

constinit const Primitive kEqual = elementwise("equal", comparison_type<Domain::any>);
constinit const Primitive kNotEqual = elementwise("not_equal", comparison_type<Domain::any>);
constinit const Primitive kLess = elementwise("less", comparison_type<Domain::ordered>);
constinit const Primitive kLessEqual = elementwise("less_equal", comparison_type<Domain::ordered>);

constinit const Primitive kNot = elementwise("not", same_type<Domain::bits>);
constinit const Primitive kAnd = elementwise("and", same_type<Domain::bits>);
constinit const Primitive kOr = elementwise("or", same_type<Domain::bits>);
constinit const Primitive kXor = elementwise("xor", same_type<Domain::bits>);
constinit const Primitive kShiftLeft = elementwise("shift_left", same_type<Domain::bits>);
constinit const Primitive kShiftRight = elementwise("shift_right", same_type<Domain::bits>);

constinit const Primitive kPhilox = elementwise("philox", [](const Values& inputs, const Attributes&) {
  require_dtype(inputs[0].dtype(), int64);
  return Types{shared_type(inputs, Domain::bits)};
});

constinit const Primitive kReinterpret = elementwise("reinterpret", [](const Values& inputs, const Attributes& a) {
  const auto [integer, floating] = std::minmax({inputs[0].dtype(), a[attr::dtype]});
  require<TypeError>(is_integer(integer) && is_floating(floating) && itemsize(integer) == itemsize(floating),
                     "cannot reinterpret {} as {}", inputs[0].dtype(), a[attr::dtype]);
  return Types{{a[attr::dtype], inputs[0].shape()}};
});

constinit const Primitive kWhere = elementwise(
    "where", choice_type,
    [](const Node& node, const Tangents& t, Mode) {
      Value mask = as_mask(node.input(0));
      Tangent chosen = restricted(t[1], mask);
      return Tangents{t[2].is_zero() ? chosen : chosen + restricted(t[2], ~mask)};
    },
    [](const Node& node, const Tangents& ct, const Flags& linear) {
      Value mask = as_mask(node.input(0));
      return Tangents{{}, restricted(ct[0], mask), linear[2] ? restricted(ct[0], ~mask) : Tangent{}};
    });

constinit const Primitive kSelect = elementwise(
    "select", choice_type,
    [](const Node& node, const Tangents& t, Mode) { return Tangents{select(node.input(0), t[1], t[2])}; },
    [](const Node& node, const Tangents& ct, const Flags& linear) {
      Tangents cotangents(3);
      if (linear[1]) cotangents[1] = select(node.input(0), ct[0], Tangent{});
      if (linear[2]) cotangents[2] = select(node.input(0), Tangent{}, ct[0]);
      return cotangents;
    });

Value equal(const Operand& a, const Operand& b) { return apply_binary(kEqual, a, b); }
Value not_equal(const Operand& a, const Operand& b) { return apply_binary(kNotEqual, a, b); }
Value operator<(const Operand& a, const Operand& b) { return apply_binary(kLess, a, b); }
Value operator<=(const Operand& a, const Operand& b) { return apply_binary(kLessEqual, a, b); }
Value operator>(const Operand& a, const Operand& b) { return b < a; }
Value operator>=(const Operand& a, const Operand& b) { return b <= a; }

Value operator~(const Value& x) { return apply(kNot, {x}); }
Value operator&(const Operand& a, const Operand& b) { return apply_binary(kAnd, a, b); }
Value operator|(const Operand& a, const Operand& b) { return apply_binary(kOr, a, b); }
Value operator^(const Operand& a, const Operand& b) { return apply_binary(kXor, a, b); }
Value shift_left(const Operand& x, const Operand& count) { return apply_binary(kShiftLeft, x, count); }
Value shift_right(const Operand& x, const Operand& count) { return apply_binary(kShiftRight, x, count); }
Value reinterpret(const Value& x, DType dtype) { return apply(kReinterpret, {x}, {attr::dtype(dtype)}); }
Value philox(const Operand& key, const Operand& counter) { return apply_binary(kPhilox, key, counter); }

Value where(const Value& condition, const Operand& a, const Operand& b) { return choose(kWhere, condition, a, b); }
Value select(const Value& condition, const Operand& a, const Operand& b) { return choose(kSelect, condition, a, b); }

}  // namespace plait::ir
