#pragma once

#include <initializer_list>

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"

// The constructors of elementwise primitives. They supply the shape and batching rules.

namespace plait::ir {

/// The dtypes that a primitive takes.
enum class Domain : uint8_t { any, ordered, bits, inexact, floating, complex };

/// The type that `inputs` share, which has to be in `domain`.
Type shared_type(const Values& inputs, Domain domain);

/// `operands` as values of one shape, which `shape` broadcasts to as well.
Values broadcast_operands(std::initializer_list<const Operand*> operands, Shape shape = {});

inline Value apply_binary(const Primitive& primitive, const Operand& a, const Operand& b) {
  return ir::apply(primitive, broadcast_operands({&a, &b}));
}

template <Domain domain>
Types same_type(const Values& inputs, const Attributes& /*attributes*/) {
  return {shared_type(inputs, domain)};
}

/// The type of a magnitude or a part.
template <Domain domain>
Types real_type(const Values& inputs, const Attributes& /*attributes*/) {
  return {{real_dtype(shared_type(inputs, domain).dtype), inputs[0].shape()}};
}

constexpr Primitive elementwise(std::string_view name, decltype(Primitive::infer) infer,
                                decltype(Primitive::jvp) jvp = nullptr,
                                decltype(Primitive::transpose) transpose = nullptr) {
  return {name, infer, jvp, transpose, batch_along_leading_axis, /*elementwise=*/true};
}

/// What the derivative of y = f(x) is written in: `t` is the tangent of `x`.
struct Unary {
  const Value &t, &x, &y;
};

template <typename Derivative>
constexpr Primitive unary(std::string_view name, decltype(Primitive::infer) infer, Derivative /*rule*/) {
  return elementwise(name, infer, [](const Node& node, const Tangents& t, Mode) -> Tangents {
    return {{Derivative{}(Unary{t[0].value, node.input(0), node.output()}), t[0].live}};
  });
}

/// What a partial derivative of y = f(a, b) is written in: `t` is the tangent of `a` or of `b`.
struct Binary {
  const Value &t, &a, &b, &y;
};

/// A partial derivative may be null, for a symbolic zero.
template <typename ByA, typename ByB>
constexpr Primitive binary(std::string_view name, decltype(Primitive::infer) infer, ByA /*by_a*/, ByB /*by_b*/,
                           decltype(Primitive::transpose) transpose = nullptr) {
  auto jvp = [](const Node& node, const Tangents& t, Mode) -> Tangents {
    auto partial = [&](auto rule, const Tangent& along) {
      Value term = along.is_zero() ? Value() : rule(Binary{along.value, node.input(0), node.input(1), node.output()});
      return term ? Tangent{term, along.live} : Tangent{};
    };
    Tangent by_a = partial(ByA{}, t[0]);
    return {by_a + partial(ByB{}, t[1])};
  };
  return elementwise(name, infer, jvp, transpose);
}

/// A linear primitive of one input. `Transposed` maps a cotangent and the input's dtype to the input's cotangent.
template <typename Transposed>
constexpr Primitive linear(std::string_view name, decltype(Primitive::infer) infer, Transposed /*rule*/) {
  return elementwise(
      name, infer,
      [](const Node& node, const Tangents& t, Mode) -> Tangents {
        return {each_keeping_zeros(t[0], [&](const Value& x) { return reapply(node, {x})[0]; })};
      },
      [](const Node& node, const Tangents& ct, const Flags&) -> Tangents {
        return {each_keeping_zeros(ct[0], [&](const Value& x) { return Transposed{}(x, node.input(0).dtype()); })};
      });
}

}  // namespace plait::ir
