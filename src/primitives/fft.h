#pragma once

#include "ir/primitive.h"

namespace plait::ir {

/// The discrete Fourier transform along the last axis of a complex value, or with `inverse` the same sum with a
/// positive exponent. Neither is normalized.
Value fourier_transform(const Value& x, bool inverse);
extern const Primitive kFourierTransform;  // inverse

namespace attr {
inline constexpr Key<bool> inverse{"inverse"};
}

}  // namespace plait::ir
