#include "plait/core/dtype.h"

#include <algorithm>
#include <array>

namespace plait {
namespace {

struct Description {
  std::string_view name;
  int64_t itemsize;
};

/// In the order of the enumeration.
constexpr std::array<Description, 12> kDescriptions{{
    {"bool", 1},
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
}};

}  // namespace

int64_t itemsize(DType dtype) { return kDescriptions[static_cast<size_t>(dtype)].itemsize; }
std::string_view to_string(DType dtype) { return kDescriptions[static_cast<size_t>(dtype)].name; }

DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == complex64 ? float32 : float64;
}

DType complex_dtype(DType dtype) { return real_dtype(dtype) == float64 ? complex128 : complex64; }
DType compute_dtype(DType dtype) { return is_half(dtype) ? float32 : dtype; }

DType promote_types(DType a, DType b) {
  auto [narrow, wide] = std::minmax(a, b);
  if (narrow == uint8 && wide == int8) return int16;
  if (narrow == float16 && wide == bfloat16) return float32;
  if (narrow == float64 && wide == complex64) return complex128;
  return wide;
}

}  // namespace plait
