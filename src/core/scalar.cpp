#include "plait/core/scalar.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include <fmt/core.h>

namespace plait {
namespace {

/// A 16-bit IEEE 754 format.
class HalfFormat {
 public:
  explicit HalfFormat(DType dtype)
      : fraction_bits_(dtype == float16 ? 10 : 7),
        min_exponent_(dtype == float16 ? -14 : -126),
        infinity_(kMagnitudeMask >> fraction_bits_ << fraction_bits_) {}

  /// Rounds once, to nearest with ties to even. A `long double` holds every int64 and every double exactly.
  uint16_t encode(long double value) const {
    int sign = std::signbit(value) ? kSignMask : 0;
    if (std::isnan(value)) return sign | infinity_ | 1 << (fraction_bits_ - 1);
    if (std::isinf(value)) return sign | infinity_;
    int exponent = std::max(std::ilogb(value), min_exponent_);
    auto significand = static_cast<int>(std::lrint(std::ldexp(std::abs(value), fraction_bits_ - exponent)));
    // The significand's leading bit, and any carry from rounding, add to the exponent field.
    return sign | std::min(((exponent - min_exponent_) << fraction_bits_) + significand, infinity_);
  }

  double decode(uint16_t bits) const {
    double sign = (bits & kSignMask) != 0 ? -1 : 1;
    int magnitude = bits & kMagnitudeMask;
    if (magnitude > infinity_) return std::numeric_limits<double>::quiet_NaN();
    if (magnitude == infinity_) return sign * std::numeric_limits<double>::infinity();
    int binade = std::max((magnitude >> fraction_bits_) - 1, 0);
    return sign * std::ldexp(magnitude - (binade << fraction_bits_), binade + min_exponent_ - fraction_bits_);
  }

 private:
  static constexpr int kSignMask = 0x8000;
  static constexpr int kMagnitudeMask = 0x7fff;

  int fraction_bits_;
  int min_exponent_;
  int infinity_;
};

template <typename T>
T read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <typename T, typename From>
void write(void* address, From value) {
  auto element = static_cast<T>(value);
  std::memcpy(address, &element, sizeof(T));
}

/// With a decimal point, so that it does not read as an integer.
std::string real_to_string(double value) {
  std::string digits = fmt::format("{}", value);
  return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
}

}  // namespace

Scalar Scalar::load(const void* address, DType dtype) {
  switch (dtype) {
    case bool_:
      return read<uint8_t>(address) != 0;
    case uint8:
      return read<uint8_t>(address);
    case int8:
      return read<int8_t>(address);
    case int16:
      return read<int16_t>(address);
    case int32:
      return read<int32_t>(address);
    case int64:
      return read<int64_t>(address);
    case float16:
    case bfloat16:
      return HalfFormat(dtype).decode(read<uint16_t>(address));
    case float32:
      return read<float>(address);
    case float64:
      return read<double>(address);
    case complex64:
      return read<std::complex<float>>(address);
    case complex128:
      break;
  }
  return read<std::complex<double>>(address);
}

void Scalar::store(void* address, DType dtype) const {
  long double real = is_inexact(dtype_) ? static_cast<long double>(number_.real()) : static_cast<long double>(integer_);
  switch (dtype) {
    case bool_:
      return write<uint8_t>(address, to_bool());
    case uint8:
    case int8:
      return write<uint8_t>(address, to_int());
    case int16:
      return write<int16_t>(address, to_int());
    case int32:
      return write<int32_t>(address, to_int());
    case int64:
      return write<int64_t>(address, to_int());
    case float16:
    case bfloat16:
      return write<uint16_t>(address, HalfFormat(dtype).encode(real));
    case float32:
      return write<float>(address, real);
    case float64:
      return write<double>(address, number_.real());
    case complex64:
      return write<std::complex<float>>(address, std::complex<long double>(real, number_.imag()));
    case complex128:
      return write<std::complex<double>>(address, number_);
  }
}

Scalar Scalar::rounded_to(DType dtype) const {
  std::array<std::byte, sizeof(number_)> element{};
  store(element.data(), dtype);
  return load(element.data(), dtype);
}

int64_t Scalar::to_int() const {
  if (!is_inexact(dtype_)) return integer_;
  double real = number_.real();
  if (std::isnan(real)) return 0;
  if (real >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::max(real, -0x1p63));
}

bool identical(const Scalar& a, const Scalar& b) {
  auto same_bits = [](double x, double y) { return std::bit_cast<uint64_t>(x) == std::bit_cast<uint64_t>(y); };
  return a.dtype_ == b.dtype_ && a.integer_ == b.integer_ && same_bits(a.number_.real(), b.number_.real()) &&
         same_bits(a.number_.imag(), b.number_.imag());
}

std::string to_string(const Scalar& scalar) {
  if (scalar.dtype() == bool_) return scalar.to_bool() ? "true" : "false";
  if (scalar.dtype() == int64) return std::to_string(scalar.to_int());
  if (scalar.dtype() == float64) return real_to_string(scalar.to_double());
  return fmt::format("({}{:+}j)", scalar.to_complex().real(), scalar.to_complex().imag());
}

}  // namespace plait
