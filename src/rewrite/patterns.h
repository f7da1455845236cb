#pragma once

#include <optional>
#include <unordered_set>

#include "ir/graph.h"
#include "primitives/indexed.h"

// Questions about nodes that several passes ask.

namespace plait::rewrite {

using ir::Indexed;

bool is_any(const ir::Node& node, std::initializer_list<const ir::Primitive*> primitives);
/// Whether a back end can read `node`'s result in place.
bool is_view(const ir::Node& node);
bool is_sum(const ir::Node& node);
/// Whether `x` is filled with `number`, by a literal or by structural zeros.
bool is_uniform(const ir::Value& x, Scalar number);

/// Whether the elementwise `node` gives a structural zero where the flagged inputs are structural zeros.
bool yields_zero(const ir::Node& node, const ir::Flags& zero);

/// Whether input `which` of the elementwise `node` can stand beside a structural zero as one. A choice computes
/// nothing, so there a plain zero can.
bool counts_as_zero(const ir::Node& node, int64_t which);

/// The axes that a `slice` or an `update_slice` does not take whole.
Ints sliced_axes(const ir::Node& node);

/// Whether products and partial sums in `dtype` may be regrouped. Half precision would round or overflow in between.
inline bool reassociates(DType dtype) { return is_inexact(dtype) && !is_half(dtype); }

/// The ids of the nodes whose last bit may decide a comparison, or a rounding to an integer.
std::unordered_set<int64_t> needing_last_bit(const ir::Graph& graph);

/// The inputs of a `mul` or a `contract`. The axes of its result are the first labels.
std::pair<Indexed, Indexed> factors_of(const ir::Node& node);

/// Where an axis of a result comes from, if not from one axis of an input.
inline constexpr int64_t kAbsent = -1;
inline constexpr int64_t kMixed = -2;
/// For each axis of `node`'s result, the axis of its input `which` that is read at the same index. It is `kAbsent` if
/// the same elements are read at every index, and `kMixed` otherwise.
Ints carried_axes(const ir::Node& node, int64_t which);

/// The sets of inputs in which `node` is linear while the others stay fixed.
std::vector<Ints> linear_inputs(const ir::Node& node);

/// A tensor that is structurally zero unless two of its indices agree.
struct Diagonal {
  /// Has `label` but not `twin`.
  Indexed values;
  int64_t label;
  int64_t twin;
};
std::optional<Diagonal> as_diagonal(const Indexed& x);

/// Whether `x` is structural zeros of which half at most have been overwritten.
bool is_mostly_zeros(const ir::Value& x);
/// `x`, with the reshape that made it moved inside a diagonal or an update of zeros, if it leaves their axes alone.
ir::Value with_zeros_outermost(const ir::Value& x);

}  // namespace plait::rewrite
