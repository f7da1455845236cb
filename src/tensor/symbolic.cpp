#include "plait/tensor/symbolic.h"

#include "core/axes.h"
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

/// `on_sizes` decides it if both operands are sizes. Otherwise only its value does.
template <typename Compare>
SymbolicBool comparison(const ir::Value& value, std::optional<Size> a, std::optional<Size> b, Compare on_sizes) {
  const Tensor tensor = symbolic_number(value);
  return {tensor, [=] { return a && b ? on_sizes(*a, *b) : tensor.item().to_bool(); }};
}

}  // namespace

ir::Value meta_value(ir::Type type) { return ir::parameter(std::move(type), std::string(kMetaRole)); }

bool is_meta_value(const ir::Value& value) {
  return value && value.is(ir::kParameter) && value.node()[ir::attr::role] == kMetaRole;
}

Tensor meta(Shape shape, DType dtype) {
  require<ShapeError>(std::ssize(shape) <= kMaxRank, "meta: a tensor may have at most {} dimensions, but got {}",
                      kMaxRank, shape.size());
  for (Size size : shape) {
    require<ShapeError>(provably_less(-1, size), "meta: expected no size to be negative, but got the shape {}", shape);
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
