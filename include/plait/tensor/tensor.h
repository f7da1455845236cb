#pragma once

#include <complex>
#include <memory>
#include <string>
#include <vector>

#include "plait/core/array.h"
#include "plait/core/scalar.h"
#include "plait/core/size.h"

namespace plait {

/// The dtype whose elements are `T`s.
template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return bool_;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return uint8;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return sizeof(T) == 1 ? int8 : sizeof(T) == 2 ? int16 : sizeof(T) == 4 ? int32 : int64;
  } else if constexpr (std::is_same_v<T, float>) {
    return float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return float64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return complex64;
  } else {
    static_assert(std::is_same_v<T, std::complex<double>>, "no dtype holds this type");
    return complex128;
  }
}

/// A cheap handle to an n-dimensional array. Copies and views share their elements, and see each other's writes.
/// Outside a transform operators run at once; inside one they are recorded.
class Tensor {
 public:
  /// Holds nothing; it can only be assigned to.
  Tensor() = default;
  /// A bare number. As in PyTorch, it takes the width of the tensors that it meets.
  Tensor(Scalar number);
  template <typename T>
    requires std::convertible_to<T, Scalar>
  Tensor(T number) : Tensor(Scalar(number)) {}
  /// Shares `array`'s memory.
  explicit Tensor(Array array);
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;

  /// Assigning to a variable rebinds the handle.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  /// Assigning to a temporary, as in `x[0] = 5`, writes its elements, as `copy_` does.
  Tensor& operator=(const Tensor& source) &&;

  bool defined() const { return impl_ != nullptr; }
  DType dtype() const;
  const Shape& shape() const;
  int64_t dim() const { return std::ssize(shape()); }
  /// A negative `dim` counts from the end.
  Size size(int64_t dim) const;
  Size numel() const { return plait::numel(shape()); }

  /// The layout that PyTorch would report, whatever the physical one is.
  Shape strides() const;
  Size storage_offset() const;
  bool is_contiguous() const;

  /// The elements: this tensor's own memory outside a transform, and inside one what has been recorded, evaluated.
  /// Throws `TraceError` if they differ by example or depend on an input of `compile`.
  Array array() const;
  /// The only element.
  Scalar item() const;
  template <typename T>
  T item() const {
    T element;
    item().store(&element, dtype_of<T>());
    return element;
  }
  explicit operator bool() const { return item().to_bool(); }

  /// The elements in row-major order, converted to `T`.
  template <typename T>
  std::vector<T> to_vector() const {
    const Array elements = contiguous_array(dtype_of<T>());
    return std::vector<T>(elements.as<T>(), elements.as<T>() + elements.numel());
  }

  /// The view of one entry along the first dimension. A negative `index` counts from the end.
  Tensor operator[](int64_t index) const;

  struct Impl;
  explicit Tensor(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  /// Throws if the tensor is not defined.
  Impl& impl() const;

 private:
  Array contiguous_array(DType dtype) const;

  std::shared_ptr<Impl> impl_;
};
using Tensors = std::vector<Tensor>;

/// The elements, laid out as PyTorch prints them; only the type where they cannot be read.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Size& size);
std::ostream& operator<<(std::ostream& stream, DType dtype);

}  // namespace plait
