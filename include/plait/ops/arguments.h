#pragma once

#include <initializer_list>
#include <optional>
#include <tuple>
#include <variant>

#include "plait/tensor/tensor.h"

// The types that operators take besides tensors.

namespace plait {

/// One integer or several: `sum(x, 0)` and `sum(x, {0, 2})`. The empty list stands for Python's None.
struct IntOrInts : Ints {
  IntOrInts() = default;
  IntOrInts(int64_t one) : Ints{one} {}
  IntOrInts(std::initializer_list<int64_t> several) : Ints(several) {}
  IntOrInts(Ints several) : Ints(std::move(several)) {}
};

/// The dimensions to reduce. Negative ones count from the end, and an empty list means all.
using Dims = IntOrInts;

/// A number, or a size that may be symbolic.
struct Number {
  template <typename T>
    requires std::convertible_to<T, Scalar>
  Number(T number) : value(Scalar(number)) {}
  Number(Size size) : value(size) {}

  std::variant<Scalar, Size> value;
};

/// Python's `start:stop:step`. `Slice{}` takes everything.
struct Slice {
  std::optional<Size> start = {};
  std::optional<Size> stop = {};
  int64_t step = 1;
};

/// Python's `...` in an index.
struct Ellipsis {};
inline constexpr Ellipsis ellipsis;

/// Python's `None` in an index.
struct NewAxis {};
inline constexpr NewAxis new_axis;

using TensorPair = std::tuple<Tensor, Tensor>;

}  // namespace plait
