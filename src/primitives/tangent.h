#pragma once

#include "ir/primitive.h"

// Linear algebra on tangents, which rules are written in. Every function takes symbolic zeros and carries masks.
// A mask is a bool value with extent 1 along the axes where it does not vary; a null mask is true everywhere.

namespace plait::ir {

/// The tangent with its mask applied; null for a symbolic zero. The dead elements become structural zeros.
Value dense(const Tangent& t);
/// As above, with structural zeros of `type` for a symbolic zero.
Value dense(const Tangent& t, const Type& type);

/// `t`, dead wherever `mask` is false.
Tangent restricted(const Tangent& t, const Value& mask);

/// `map(t)`, for a linear `map` that acts on each element alone.
template <typename Map>
Tangent each(const Tangent& t, const Map& map) {
  return t.is_zero() ? t : Tangent{map(t.value), t.live};
}
/// As `each`, for a `map` that gives zero for zero whatever else is NaN.
template <typename Map>
Tangent each_keeping_zeros(const Tangent& t, const Map& map) {
  return t.is_zero() ? t : Tangent{map(t.value), t.live, t.zeroed};
}

Tangent operator-(const Tangent& t);
Tangent operator+(const Tangent& a, const Tangent& b);
Tangent operator-(const Tangent& a, const Tangent& b);
Tangent operator*(const Tangent& t, const Value& factor);

// These are defined beside their primitives.
Tangent broadcast(const Tangent& t, const Shape& shape, const Ints& axes);
Tangent transpose(const Tangent& t, const Ints& axes);
Tangent reshape(const Tangent& t, const Shape& shape);
Tangent slice(const Tangent& t, const Shape& starts, const Shape& shape, const Ints& steps);
/// `shape` is the base's and `extent` the update's, since either may be a symbolic zero.
Tangent update_slice(const Tangent& base, const Shape& shape, const Tangent& update, const Shape& extent,
                     const Shape& starts, const Ints& steps);
Tangent sum(const Tangent& t, const Ints& axes);
Tangent contract(const Tangent& t, const Ints& t_labels, const Value& factor, const Ints& factor_labels,
                 const Ints& result_labels);

/// A bool value as a mask, without the repetition that broadcasting gave it.
Value as_mask(const Value& condition);
/// The mask of `t`, a tangent of rank `rank`, also where that is a constant: false for a zero, true for no mask.
Value explicit_mask(const Tangent& t, int64_t rank);
/// Whether `mask` may vary along one of `axes`.
bool varies_along(const Value& mask, const Ints& axes);
/// `mask` repeated to the extents of `shape` along `axes`.
Value widened(const Value& mask, const Shape& shape, const Ints& axes);
/// Whether `mask` holds anywhere along `axes`, which ascend and are removed.
Value any_live(const Value& mask, const Ints& axes);
/// The union of two masks.
Value either_live(const Value& a, const Value& b);

}  // namespace plait::ir
