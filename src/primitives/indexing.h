#pragma once

#include "ir/primitive.h"
#include "primitives/reduction.h"

// Reads and writes at computed positions. With B the first `axis` axes, a table is [B..., n, R...], an int64 index
// is [B..., I...], and the rows that it names are [B..., I..., R...]. An index outside [0, n) is clamped, so the
// caller adds the check. Where n is 0, `gather` gives zeros and `scatter` writes nothing.

namespace plait::ir {

/// What a gradient holds for the rows that a `gather` does not read.
enum class Unread : uint8_t {
  /// A masked zero, which no NaN behind it can spoil: for the user's own indexing.
  dead,
  /// A plain zero, which costs no mask: for an operator's inner workings.
  zero,
};

Value gather(const Value& table, const Value& index, int64_t axis, Unread unread = Unread::dead);
extern const Primitive kGather;  // axis, unread

/// `table` with `rows` combined into it, in the row-major order of `index`.
Value scatter(const Value& table, const Value& index, const Value& rows, int64_t axis, Combiner combiner);
extern const Primitive kScatter;  // axis, combiner

/// result[..., i, ...] = x[..., index[..., i, ...], ...]; the other axes are equal in both.
Value take_along(const Value& x, const Value& index, int64_t axis, Unread unread = Unread::dead);
/// The write that `take_along` reads.
Value put_along(const Value& x, const Value& index, const Value& update, int64_t axis, Combiner combiner);

namespace attr {
inline constexpr Key<Unread> unread{"unread"};
}

}  // namespace plait::ir
