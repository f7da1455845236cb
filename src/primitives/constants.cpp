#include "primitives/builder.h"
#include "primitives/rules.h"

namespace plait::ir {
namespace {

Types constant_type(DType dtype, Shape shape) {
  require_extents(shape);
  return {{dtype, std::move(shape)}};
}

}  // namespace

constinit const Primitive kLiteral{
    .name = "literal",
    .infer = [](const Values&, const Attributes& a) { return constant_type(a[attr::dtype], {}); },
};

constinit const Primitive kZeros{
    .name = "zeros",
    .infer = [](const Values&, const Attributes& a) { return constant_type(a[attr::dtype], a[attr::shape]); },
};

constinit const Primitive kDelta{
    .name = "delta",
    .infer = [](const Values&, const Attributes& a) { return constant_type(a[attr::dtype], Shape(2, a[attr::size])); },
};

constinit const Primitive kIota{
    .name = "iota",
    .infer = [](const Values&, const Attributes& a) { return constant_type(int64, {a[attr::size]}); },
};

constinit const Primitive kSizeValue{
    .name = "size_value",
    .infer = [](const Values&, const Attributes&) { return constant_type(int64, {}); },
};

Value literal(Scalar number, DType dtype) {
  return apply(kLiteral, {}, {attr::number(number.rounded_to(dtype)), attr::dtype(dtype)});
}

Value full(const Shape& shape, Scalar number, DType dtype) { return broadcast(literal(number, dtype), shape, {}); }

Value full_like(const Value& like, Scalar number) { return full(like.shape(), number, like.dtype()); }

Value zeros(const Type& type) { return apply(kZeros, {}, {attr::shape(type.shape), attr::dtype(type.dtype)}); }

Value delta(Size size, DType dtype) { return apply(kDelta, {}, {attr::size(size), attr::dtype(dtype)}); }

Value iota(Size size) { return apply(kIota, {}, {attr::size(size)}); }

Value iota(const Shape& shape, int64_t axis) {
  require_axis(axis, std::ssize(shape));
  return broadcast(iota(shape[axis]), shape, {axis});
}

Value size_value(Size size, DType dtype) {
  return size.is_symbolic() ? convert(apply(kSizeValue, {}, {attr::size(size)}), dtype) : literal(size.value(), dtype);
}

std::optional<Scalar> uniform_value(const Value& x) {
  const Node* node = &x.node();
  while (node->is(kBroadcast) || node->is(kReshape)) node = &node->input(0).node();
  if (node->is(kLiteral)) return (*node)[attr::number];
  if (node->is(kZeros)) return Scalar(0).rounded_to(x.dtype());
  return std::nullopt;
}

}  // namespace plait::ir
