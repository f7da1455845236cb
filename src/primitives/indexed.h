#pragma once

#include "primitives/builder.h"

// Index notation, as in `einsum`. Labels are small integers, and a value repeats along the labels that it lacks.

namespace plait::ir {

/// A value with a label for each axis.
struct Indexed {
  Value value;
  /// All different.
  Ints labels;

  bool operator==(const Indexed&) const = default;
  bool has(int64_t label) const { return contains(labels, label); }
  Size extent(int64_t label) const { return value.shape()[position(labels, label)]; }
  Shape extents(const Ints& some) const;
};

/// `x` with its axes labelled in order.
Indexed in_order(const Value& x);
/// Looks through transposes and broadcasts.
Indexed peel(Indexed x);
/// Looks through transposes, so that the labels are in the order in which the axes lie.
Indexed untransposed(Indexed x);
/// `x` as a value of `shape`, whose axes are `labels`. They include all of x's.
Value place(const Indexed& x, const Ints& labels, const Shape& shape);

/// `x` with its axes in the order of `labels`, which are its own.
Value arranged(const Indexed& x, const Ints& labels);
/// `x` with one axis for each of `groups` of its labels, and then one for each of `rest`.
Value grouped(const Indexed& x, const std::vector<Ints>& groups, const Ints& rest = {});
/// Both operands over the labels that either has.
std::pair<Indexed, Indexed> aligned(const Indexed& a, const Indexed& b);

/// `x` where its index `from` equals `to`: a diagonal if it has both labels.
Indexed identify(Indexed x, int64_t from, int64_t to);
/// Sums `x` over the labels that are not in `kept`.
Indexed sum_except(const Indexed& x, const Ints& kept);
/// Sums the product over the labels that are not in `kept`. The result has the rest in the order of `kept`.
Indexed multiply(const Indexed& a, const Indexed& b, const Ints& kept);

/// The labels of a contraction, as those of a batch of matrix products.
struct Roles {
  Roles(const Ints& left, const Ints& right, const Ints& result);

  /// In the order of the result.
  Ints batch, rows, columns;
  /// In the order of the left operand.
  Ints summed;
};

/// Whether a sum along an axis of this extent has a term. If it may not, a factor cannot be taken out of it, since an
/// infinite one would turn 0 into NaN.
inline bool is_nonempty(Size extent) { return provably_less(0, extent); }

}  // namespace plait::ir
