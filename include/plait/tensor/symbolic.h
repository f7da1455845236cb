#pragma once

#include <functional>

#include "plait/tensor/tensor.h"

// Tensors without elements, and the numbers that are computed from symbolic sizes.

namespace plait {

/// A tensor that has a shape, which may be symbolic, and a dtype, but no elements. What an operator or a transform
/// makes of one is a meta tensor too.
Tensor meta(Shape shape, DType dtype = float32);
bool is_meta(const Tensor& tensor);

/// A truth that depends on symbolic sizes. Branching on it records a guard; as a tensor, for `where` or `cond`, it is
/// decided on each call.
class SymbolicBool {
 public:
  SymbolicBool(bool truth);
  SymbolicBool(Tensor tensor, std::function<bool()> decide) : tensor_(std::move(tensor)), decide_(std::move(decide)) {}

  explicit operator bool() const { return decide_(); }
  operator Tensor() const { return tensor_; }

  friend SymbolicBool operator!(const SymbolicBool& a);
  friend SymbolicBool operator&(const SymbolicBool& a, const SymbolicBool& b);
  friend SymbolicBool operator|(const SymbolicBool& a, const SymbolicBool& b);

 private:
  Tensor tensor_;
  std::function<bool()> decide_;
};

/// A double that depends on symbolic sizes, such as `1 / SymbolicFloat(x.size(0))`. As a tensor it is computed on each
/// call, and takes the width of the tensors that it meets, as a bare number does.
class SymbolicFloat {
 public:
  explicit SymbolicFloat(Size size);
  SymbolicFloat(double number);
  /// `number` is a bare number, or one that is computed from sizes.
  explicit SymbolicFloat(Tensor number);

  /// The double, if it depends on no symbol.
  std::optional<double> known() const;
  /// Records guards that pin the sizes.
  double value() const { return tensor_.item().to_double(); }
  operator Tensor() const { return tensor_; }

  friend SymbolicFloat operator+(const SymbolicFloat& a, const SymbolicFloat& b);
  friend SymbolicFloat operator-(const SymbolicFloat& a, const SymbolicFloat& b);
  friend SymbolicFloat operator*(const SymbolicFloat& a, const SymbolicFloat& b);
  friend SymbolicFloat operator/(const SymbolicFloat& a, const SymbolicFloat& b);
  friend SymbolicFloat pow(const SymbolicFloat& base, const SymbolicFloat& exponent);
  /// These stay symbolic.
  friend Size floor(const SymbolicFloat& a);
  friend Size ceil(const SymbolicFloat& a);

  friend SymbolicBool operator==(const SymbolicFloat& a, const SymbolicFloat& b);
  friend SymbolicBool operator<(const SymbolicFloat& a, const SymbolicFloat& b);
  friend SymbolicBool operator!=(const SymbolicFloat& a, const SymbolicFloat& b) { return !(a == b); }
  friend SymbolicBool operator>(const SymbolicFloat& a, const SymbolicFloat& b) { return b < a; }
  friend SymbolicBool operator<=(const SymbolicFloat& a, const SymbolicFloat& b);
  friend SymbolicBool operator>=(const SymbolicFloat& a, const SymbolicFloat& b) { return b <= a; }

 private:
  Tensor tensor_;
  /// Set if it is a whole number, so that a branch on a comparison needs no more than a guard on that.
  std::optional<Size> size_;
};

}  // namespace plait
