#pragma once

#include "core/axes.h"
#include "core/require.h"
#include "ir/primitive.h"
#include "primitives/reduction.h"

// What the families' shape, transpose and batching rules share.

namespace plait::ir {

inline bool is_one(Size size) { return provably_equal(size, 1); }

void require_axis(int64_t axis, int64_t rank);
void require_ascending_axes(const Ints& axes, int64_t rank);
void require_shape(const Shape& shape, const Shape& expected);
void require_dtype(DType dtype, DType expected);
void require_combinable(Combiner combiner, DType dtype);
/// Throws if an extent is provably negative. What is unknown is checked once the symbols are bound.
void require_extents(const Shape& shape);
/// For transpose rules: throws unless `holds`, which says that `node` is linear in its flagged inputs.
void require_linear(bool holds, const Node& node);

/// `x` if it is `batched`, else `x` repeated along a new leading axis.
Value with_batch_axis(const Value& x, bool batched, Size size);
Values with_batch_axis(const Values& values, const Flags& batched, Size size);

/// The batching rule of a primitive that treats leading axes alike, once its `axis` or `axes` attribute has moved on.
Values batch_along_leading_axis(const Node& node, const Values& inputs, const Flags& batched, Size size);

/// Whether each element is neither infinite nor NaN.
Value is_finite(const Value& x);

/// The shifts 1, 2, 4... by which a running combination over `length` elements is built from elementwise steps.
/// None exceeds `length`, so those that a symbolic length turns out not to need touch nothing.
Shape doubling_shifts(Size length);

}  // namespace plait::ir
