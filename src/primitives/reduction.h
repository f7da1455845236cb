#pragma once

#include "ir/primitive.h"

namespace plait::ir {

/// How two elements become one. `replace` keeps the later, and is for `scatter` only.
enum class Combiner : uint8_t { add, mul, max, min, replace };

/// The elementwise primitive that does what `combiner` does.
const Primitive& elementwise_of(Combiner combiner);
/// The result of combining no elements.
Scalar identity_of(Combiner combiner, DType dtype);

/// Removes `axes`, which ascend; returns `x` if there are none. Half precision accumulates in float32.
/// Ties of max and min share the derivative evenly. The derivative of a product is exact at zeros.
Value reduce(const Value& x, const Ints& axes, Combiner combiner);
extern const Primitive kReduce;  // axes, combiner
inline Value sum(const Value& x, const Ints& axes) { return reduce(x, axes, Combiner::add); }

/// The inclusive running combination along `axis`.
Value cumulate(const Value& x, int64_t axis, Combiner combiner);
extern const Primitive kCumulate;  // axis, combiner

/// The int64 indices that sort the last axis, with NaN as the largest value; only the first `count`, if given. Unless
/// it is `stable`, a back end may order ties as it likes: the CPU's does as `std::sort`, and so as PyTorch.
Value argsort(const Value& x, bool descending, std::optional<Size> count = {}, bool stable = true);
extern const Primitive kArgsort;  // descending, count, stable

namespace attr {
inline constexpr Key<Combiner> combiner{"combiner"};
inline constexpr Key<bool> descending{"descending"};
inline constexpr Key<Size> count{"count"};
inline constexpr Key<bool> stable{"stable"};
}  // namespace attr

}  // namespace plait::ir
