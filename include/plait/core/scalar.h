#pragma once

#include <complex>
#include <concepts>
#include <string>

#include "plait/core/dtype.h"

namespace plait {

/// A number without a width: a bool, an integer, a real or a complex value.
class Scalar {
 public:
  constexpr Scalar(bool value) : dtype_(bool_), integer_(value), number_(value) {}
  template <std::integral T>
  constexpr Scalar(T value)
      : dtype_(int64), integer_(static_cast<int64_t>(value)), number_(static_cast<double>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(T value) : dtype_(float64), number_(static_cast<double>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(std::complex<T> value) : dtype_(complex128), number_(value) {}

  /// The element of `dtype` at `address`.
  static Scalar load(const void* address, DType dtype);
  /// Writes this number as an element of `dtype`, converted as `Tensor::to` would.
  void store(void* address, DType dtype) const;
  /// The value that an element of `dtype` would hold after `store`.
  Scalar rounded_to(DType dtype) const;

  /// The widest dtype of its kind: bool_, int64, float64 or complex128.
  DType dtype() const { return dtype_; }
  bool to_bool() const { return number_ != 0.0; }
  /// Truncates a real value; saturates outside int64 and gives 0 for NaN.
  int64_t to_int() const;
  double to_double() const { return number_.real(); }
  std::complex<double> to_complex() const { return number_; }

  /// Same kind and same bits, so that NaN is itself and -0.0 is not 0.0.
  friend bool identical(const Scalar& a, const Scalar& b);

 private:
  DType dtype_;
  int64_t integer_ = 0;
  std::complex<double> number_;
};

std::string to_string(const Scalar& scalar);

}  // namespace plait
