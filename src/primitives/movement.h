#pragma once

#include "ir/primitive.h"

// Primitives that rearrange elements by static rules. Each function returns `x` where it provably changes nothing.

namespace plait::ir {

/// Axis i of `x` becomes axis `axes[i]` of `shape`, with its size unchanged; the other axes repeat. `axes` ascend.
Value broadcast(const Value& x, const Shape& shape, const Ints& axes);
extern const Primitive kBroadcast;  // shape, axes
/// Broadcasts by NumPy's rule.
Value broadcast_to(const Value& x, const Shape& shape);

/// Axis i of the result is axis `axes[i]` of `x`.
Value transpose(const Value& x, const Ints& axes);
extern const Primitive kTranspose;  // axes
Value move_axis(const Value& x, int64_t from, int64_t to);

/// Keeps the row-major order of the elements.
Value reshape(const Value& x, const Shape& shape);
extern const Primitive kReshape;  // shape

/// result[i...] = x[starts + steps * i...]. Steps are not zero, and may be negative.
Value slice(const Value& x, const Shape& starts, const Shape& shape, const Ints& steps);
extern const Primitive kSlice;  // starts, shape, steps
Value slice_axis(const Value& x, int64_t axis, Size start, Size size, int64_t step = 1);
Value flip(const Value& x, const Ints& axes);

/// `base` with the slice that `starts`, `update`'s shape and `steps` name replaced by `update`.
Value update_slice(const Value& base, const Value& update, const Shape& starts, const Ints& steps);
extern const Primitive kUpdateSlice;  // starts, steps
/// Surrounds `x` with `fill`; negative amounts crop.
Value pad(const Value& x, const Shape& before, const Shape& after, Scalar fill);

Value concat(const Values& parts, int64_t axis);
extern const Primitive kConcat;  // axis

/// Reads the elements whose indices on two equally long axes, `first` < `second`, agree. `second` is removed.
Value diagonal(const Value& x, int64_t first, int64_t second);
extern const Primitive kDiagonal;  // axes
/// The transpose of `diagonal`: inserts axis `second`, with structural zeros off the diagonal.
Value embed_diagonal(const Value& x, int64_t first, int64_t second);
extern const Primitive kEmbedDiagonal;  // axes

/// Sliding windows. Each of `axes` comes to count the windows that fit, and for each a trailing axis is added that
/// runs inside one: result[..., i, ..., k] = x[..., step * i + dilation * k, ...].
Value windows(const Value& x, const Ints& axes, const Shape& window, const Ints& steps, const Ints& dilations);
extern const Primitive kWindows;  // axes, window, steps, dilations
/// The transpose of `windows`: adds the windows of `x` into structural zeros of `shape`.
Value fold(const Value& x, const Shape& shape, const Ints& axes, const Ints& steps, const Ints& dilations);
extern const Primitive kFold;  // shape, axes, steps, dilations

namespace attr {
inline constexpr Key<Shape> starts{"starts"};
inline constexpr Key<Ints> steps{"steps"};
inline constexpr Key<Shape> window{"window"};
inline constexpr Key<Ints> dilations{"dilations"};
}  // namespace attr

}  // namespace plait::ir
