#pragma once

#include "ir/primitive.h"

namespace plait::ir {

/// Whether one end of a transform of n points is real. The other is then Hermitian, and holds its first n / 2 + 1
/// elements only. As an input, those that are their own mirror image count by their real part.
enum class Symmetry : uint8_t { none, real_input, real_output };

/// The discrete Fourier transform of `length` points along the last axis, or with `inverse` the same sum with a
/// positive exponent. Neither is normalized.
Value fourier_transform(const Value& x, Size length, Symmetry symmetry, bool inverse);
extern const Primitive kFourierTransform;  // size, symmetry, inverse

namespace attr {
inline constexpr Key<Symmetry> symmetry{"symmetry"};
inline constexpr Key<bool> inverse{"inverse"};
}  // namespace attr

}  // namespace plait::ir
