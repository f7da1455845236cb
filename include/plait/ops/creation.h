#pragma once

#include <algorithm>

#include "plait/ops/arguments.h"

// New tensors. Without a `dtype`, integers give int64, and other numbers the precision of `default_dtype()`.

namespace plait {

/// A number, a tensor, or a list of equally shaped such things.
struct NestedList {
  template <typename T>
    requires std::convertible_to<T, Scalar>
  NestedList(T number) : value(Scalar(number)) {}
  NestedList(Tensor tensor) : value(std::move(tensor)) {}
  NestedList(std::initializer_list<NestedList> items) : value(std::vector<NestedList>(items)) {}
  explicit NestedList(std::vector<NestedList> items) : value(std::move(items)) {}

  std::variant<Scalar, Tensor, std::vector<NestedList>> value;
};

/// A copy of `data`: `tensor({{1.0, 2.0}, {3.0, 4.0}})`. Derivatives flow through the tensors in it.
Tensor tensor(const NestedList& data, std::optional<DType> dtype = {});

/// A copy of `elements`, in their own dtype.
template <typename T>
Tensor tensor(const std::vector<T>& elements) {
  Array array = Array::allocate(dtype_of<T>(), {std::ssize(elements)});
  std::copy(elements.begin(), elements.end(), array.as<T>());
  return Tensor(std::move(array));
}

/// A tensor of zeros.
Tensor zeros(const Shape& size, std::optional<DType> dtype = {});
/// A tensor of ones.
Tensor ones(const Shape& size, std::optional<DType> dtype = {});
/// A tensor whose elements are unspecified.
Tensor empty(const Shape& size, std::optional<DType> dtype = {});
/// A tensor filled with `fill_value`, a number or a 0-d tensor.
Tensor full(const Shape& size, const Tensor& fill_value, std::optional<DType> dtype = {});

// With the shape of `input`, and its dtype by default.
/// Zeros.
Tensor zeros_like(const Tensor& input, std::optional<DType> dtype = {});
/// Ones.
Tensor ones_like(const Tensor& input, std::optional<DType> dtype = {});
/// Unspecified elements.
Tensor empty_like(const Tensor& input, std::optional<DType> dtype = {});
/// `fill_value` everywhere.
Tensor full_like(const Tensor& input, const Tensor& fill_value, std::optional<DType> dtype = {});

// With the dtype of `input` by default.
/// Zeros.
Tensor new_zeros(const Tensor& input, const Shape& size, std::optional<DType> dtype = {});
/// Ones.
Tensor new_ones(const Tensor& input, const Shape& size, std::optional<DType> dtype = {});
/// Unspecified elements.
Tensor new_empty(const Tensor& input, const Shape& size, std::optional<DType> dtype = {});
/// `fill_value` everywhere.
Tensor new_full(const Tensor& input, const Shape& size, const Tensor& fill_value, std::optional<DType> dtype = {});

/// start, start + step, ... up to but without `end`.
Tensor arange(Number start, Number end, Number step = 1, std::optional<DType> dtype = {});
Tensor arange(Number end, std::optional<DType> dtype = {});
/// `steps` evenly spaced values from `start` to `end`, both included.
Tensor linspace(const Tensor& start, const Tensor& end, Size steps, std::optional<DType> dtype = {});
/// `base` to the power of `linspace(start, end, steps)`.
Tensor logspace(const Tensor& start, const Tensor& end, Size steps, double base = 10, std::optional<DType> dtype = {});
/// The `n` by `m` matrix with ones on its diagonal; square by default.
Tensor eye(Size n, std::optional<Size> m = {}, std::optional<DType> dtype = {});
/// The rows and the columns, [2, count], of the elements that `tril` keeps of a `row` by `col` matrix.
Tensor tril_indices(int64_t row, int64_t col, int64_t offset = 0, DType dtype = int64);
/// As `tril_indices`, for `triu`.
Tensor triu_indices(int64_t row, int64_t col, int64_t offset = 0, DType dtype = int64);

}  // namespace plait
