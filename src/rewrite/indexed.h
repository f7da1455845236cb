#pragma once

#include "primitives/builder.h"

// Index notation, as in `einsum`. Labels are small integers, and a value repeats along the labels that it lacks.

namespace plait::rewrite {

struct Indexed {
  ir::Value value;
  /// One for each axis of `value`, all different.
  Ints labels;

  bool operator==(const Indexed&) const = default;
  bool has(int64_t label) const { return contains(labels, label); }
  Size extent(int64_t label) const { return value.shape()[position(labels, label)]; }
  Shape extents(const Ints& some) const;
};

/// `x` with its axes labelled in order.
Indexed in_order(const ir::Value& x);
/// Looks through transposes and broadcasts.
Indexed peel(Indexed x);
/// `x` as a value of `shape`, whose axes are `labels`. They include all of x's.
ir::Value place(const Indexed& x, const Ints& labels, const Shape& shape);

/// `x` with its axes in the order of `labels`, which are its own.
ir::Value arranged(const Indexed& x, const Ints& labels);
/// Both operands over the labels that either has.
std::pair<Indexed, Indexed> aligned(const Indexed& a, const Indexed& b);

/// `x` where its index `from` equals `to`: a diagonal if it has both labels.
Indexed identify(Indexed x, int64_t from, int64_t to);
/// Sums `x` over the labels that are not in `kept`.
Indexed sum_except(const Indexed& x, const Ints& kept);
/// Sums the product over the labels that are not in `kept`. The result has the rest in the order of `kept`.
Indexed multiply(const Indexed& a, const Indexed& b, const Ints& kept);

// Sets of labels, in the order of `a` and then of `b`.
Ints either(Ints a, const Ints& b);
Ints both(Ints a, const Ints& b);
Ints without(Ints a, const Ints& b);
/// The position of each of `some` in `all`.
Ints positions(const Ints& all, const Ints& some);

/// Whether a sum along an axis of this extent has a term. If it may not, a factor cannot be taken out of it, since an
/// infinite one would turn 0 into NaN.
inline bool is_nonempty(Size extent) { return provably_less(0, extent); }

}  // namespace plait::rewrite
