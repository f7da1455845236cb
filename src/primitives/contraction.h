#pragma once

#include "ir/primitive.h"

namespace plait::ir {

/// A sum of products, as `einsum`: the lists label the axes of `a`, `b` and the result with small integers. No list
/// repeats a label, every label is in two lists at least, and those that the result lacks are summed over.
/// Never conjugates. Half precision accumulates in float32.
Value contract(const Value& a, const Ints& a_labels, const Value& b, const Ints& b_labels, const Ints& result_labels);
extern const Primitive kContract;  // left, right, result

/// The product of the last two axes; the others are equal in both.
Value matmul(const Value& a, const Value& b);

namespace attr {
inline constexpr Key<Ints> left{"left"};
inline constexpr Key<Ints> right{"right"};
inline constexpr Key<Ints> result{"result"};
}  // namespace attr

}  // namespace plait::ir
