#pragma once

#include <cstdint>
#include <string_view>

namespace plait {

enum class DType : uint8_t {
  bool_,
  uint8,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};
using enum DType;

constexpr bool is_integer(DType dtype) { return dtype >= uint8 && dtype <= int64; }
constexpr bool is_floating(DType dtype) { return dtype >= float16 && dtype <= float64; }
constexpr bool is_half(DType dtype) { return dtype == float16 || dtype == bfloat16; }
constexpr bool is_complex(DType dtype) { return dtype >= complex64; }
/// Floating or complex: the dtypes that have derivatives.
constexpr bool is_inexact(DType dtype) { return dtype >= float16; }

/// Bytes per element.
int64_t itemsize(DType dtype);
/// PyTorch's name, such as "float32" or "bool".
std::string_view to_string(DType dtype);

/// The dtype of a complex number's parts; any other dtype is returned as it is.
DType real_dtype(DType dtype);
/// The narrowest complex dtype that holds `dtype`.
DType complex_dtype(DType dtype);
/// The dtype that arithmetic on `dtype` runs in: float32 for the half-precision ones.
DType compute_dtype(DType dtype);
/// The narrowest dtype that holds both, as `torch.promote_types`.
DType promote_types(DType a, DType b);

}  // namespace plait
