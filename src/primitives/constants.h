#pragma once

#include "ir/primitive.h"

// Values made from nothing.

namespace plait::ir {

/// A 0-d constant. It is data: multiplying NaN by a literal 0 gives NaN.
Value literal(Scalar number, DType dtype);
extern const Primitive kLiteral;  // number, dtype

/// A literal, broadcast.
Value full(const Shape& shape, Scalar number, DType dtype);
Value full_like(const Value& like, Scalar number);

/// Structural zeros, as an absent tangent is: a product with them may fold to zero whatever the other factor is.
Value zeros(const Type& type);
extern const Primitive kZeros;  // shape, dtype

/// The identity matrix of a Jacobian's basis; its zeros are structural.
Value delta(Size size, DType dtype);
extern const Primitive kDelta;  // size, dtype

/// 0, 1, ..., size - 1 in int64.
Value iota(Size size);
extern const Primitive kIota;  // size
/// Each element's index along `axis`.
Value iota(const Shape& shape, int64_t axis);

/// A size as a 0-d value; a literal unless it is symbolic.
Value size_value(Size size, DType dtype = int64);
extern const Primitive kSizeValue;  // size; always int64

/// The number that fills `x`, if it is `zeros` or a literal, broadcast or not.
std::optional<Scalar> uniform_value(const Value& x);

namespace attr {
inline constexpr Key<Scalar> number{"number"};
inline constexpr Key<Size> size{"size"};
}  // namespace attr

}  // namespace plait::ir
