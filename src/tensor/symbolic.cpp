#include "plait/tensor/symbolic.h"

#include <unordered_map>

#include "core/axes.h"
#include "core/real_expression.h"
#include "primitives/constants.h"
#include "primitives/elementwise.h"
#include "tensor/impl.h"
#include "tensor/meta.h"
#include "tensor/operation.h"

namespace plait {
namespace {

constexpr std::string_view kMetaRole = "is a meta tensor or on another device, or is computed from such a tensor";

/// Such a tensor belongs to no recording, so it may be kept and shared.
ImplRef free_standing(ir::Value value) {
  auto base = std::make_shared<Tensor::Impl>();
  base->type = value.type();
  base->contents.value = std::move(value);
  return base;
}

/// Null if `value` takes more than `budget` operations to write out, or one that a size cannot depend on.
Real as_real(const ir::Value& value, int& budget) {
  using enum RealExpression::Kind;
  static const std::unordered_map<const ir::Primitive*, RealExpression::Kind> kKinds{{&ir::kAdd, add},
                                                                                     {&ir::kSub, sub},
                                                                                     {&ir::kMul, mul},
                                                                                     {&ir::kDiv, div},
                                                                                     {&ir::kPow, pow},
                                                                                     {&ir::kLess, less},
                                                                                     {&ir::kLessEqual, less_equal},
                                                                                     {&ir::kEqual, equal}};
  const ir::Node& node = value.node();
  if (const std::optional<Scalar> known = ir::uniform_value(value)) return real_number(known->to_double());
  if (node.is(ir::kSizeValue)) return real_size(node[ir::attr::size]);
  if (node.is(ir::kConvert)) return as_real(node.input(0), budget);
  const auto kind = kKinds.find(&node.primitive());
  if (kind == kKinds.end() || --budget < 0) return nullptr;
  Real left = as_real(node.input(0), budget), right = as_real(node.input(1), budget);
  return left && right ? combine(kind->second, std::move(left), std::move(right)) : nullptr;
}

/// What cannot be kept symbolic is read, which pins the sizes.
Real real_of(const Tensor& number) {
  int budget = 64;
  const Real real = as_real(value_of(number), budget);
  return real ? real : real_number(number.item().to_double());
}

/// `on_sizes` decides it if both operands are sizes, which gives the plainer guard.
template <typename Compare>
SymbolicBool comparison(const ir::Value& value, std::optional<Size> a, std::optional<Size> b, Compare on_sizes) {
  const Tensor tensor = symbolic_number(value);
  return {tensor, [=] { return a && b ? on_sizes(*a, *b) : floor(real_of(tensor)) != 0; }};
}

}  // namespace

ir::Value meta_value(ir::Type type) { return ir::parameter(std::move(type), std::string(kMetaRole)); }

bool is_meta_value(const ir::Value& value) {
  return value && value.is(ir::kParameter) && value.node()[ir::attr::role] == kMetaRole;
}

Tensor meta(Shape shape, DType dtype) {
  const ErrorContext context("meta");
  require<ShapeError>(std::ssize(shape) <= kMaxRank, "a tensor may have at most {} dimensions, but got {}", kMaxRank,
                      shape.size());
  for (Size size : shape) {
    require<ShapeError>(provably_less(-1, size), "expected no size to be negative, but got the shape {}", shape);
  }
  return Tensor(free_standing(meta_value({dtype, std::move(shape)})));
}

bool is_meta(const Tensor& tensor) { return is_meta_value(tensor.impl().base().contents.value); }

Tensor symbolic_number(ir::Value value) {
  const ImplRef base = free_standing(std::move(value));
  base->is_symbolic_number = true;
  return Tensor(base);
}

bool is_symbolic_number(const Tensor& tensor) { return tensor.impl().is_symbolic_number; }

SymbolicBool::SymbolicBool(bool truth) : tensor_(truth), decide_([truth] { return truth; }) {}

SymbolicBool operator!(const SymbolicBool& a) {
  return {symbolic_number(~value_of(a.tensor_)), [a] { return !a.decide_(); }};
}

SymbolicBool operator&(const SymbolicBool& a, const SymbolicBool& b) {
  return {symbolic_number(value_of(a.tensor_) & value_of(b.tensor_)), [a, b] { return a.decide_() && b.decide_(); }};
}

SymbolicBool operator|(const SymbolicBool& a, const SymbolicBool& b) { return !((!a) & (!b)); }

SymbolicFloat::SymbolicFloat(Size size) : tensor_(symbolic_number(ir::size_value(size, float64))), size_(size) {}

SymbolicFloat::SymbolicFloat(double number) : tensor_(number) {
  const int64_t whole = Scalar(number).to_int();
  if (static_cast<double>(whole) == number) size_ = whole;
}

SymbolicFloat::SymbolicFloat(Tensor number) : tensor_(std::move(number)) {
  require<TypeError>((is_symbolic_number(tensor_) || bare_number(tensor_)) && !is_complex(tensor_.dtype()),
                     "expected a real number, but got a tensor of dtype {}", tensor_.dtype());
  if (tensor_.dtype() != float64) tensor_ = symbolic_number(ir::convert(value_of(tensor_), float64));
}

std::optional<double> SymbolicFloat::known() const {
  const Real real = real_of(tensor_);
  return real->kind == RealExpression::Kind::number ? std::optional(real->number) : std::nullopt;
}

Size floor(const SymbolicFloat& a) { return floor(real_of(a.tensor_)); }
Size ceil(const SymbolicFloat& a) { return ceil(real_of(a.tensor_)); }

SymbolicFloat operator+(const SymbolicFloat& a, const SymbolicFloat& b) {
  return SymbolicFloat(symbolic_number(value_of(a) + value_of(b)));
}

SymbolicFloat operator-(const SymbolicFloat& a, const SymbolicFloat& b) {
  return SymbolicFloat(symbolic_number(value_of(a) - value_of(b)));
}

SymbolicFloat operator*(const SymbolicFloat& a, const SymbolicFloat& b) {
  return SymbolicFloat(symbolic_number(value_of(a) * value_of(b)));
}

SymbolicFloat operator/(const SymbolicFloat& a, const SymbolicFloat& b) {
  return SymbolicFloat(symbolic_number(value_of(a) / value_of(b)));
}

SymbolicFloat pow(const SymbolicFloat& base, const SymbolicFloat& exponent) {
  return SymbolicFloat(symbolic_number(ir::pow(value_of(base), value_of(exponent))));
}

SymbolicBool operator==(const SymbolicFloat& a, const SymbolicFloat& b) {
  return comparison(ir::equal(value_of(a), value_of(b)), a.size_, b.size_, std::equal_to());
}

SymbolicBool operator<(const SymbolicFloat& a, const SymbolicFloat& b) {
  return comparison(value_of(a) < value_of(b), a.size_, b.size_, std::less());
}

SymbolicBool operator<=(const SymbolicFloat& a, const SymbolicFloat& b) {
  return comparison(value_of(a) <= value_of(b), a.size_, b.size_, std::less_equal());
}

}  // namespace plait
