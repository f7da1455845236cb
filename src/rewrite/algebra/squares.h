#pragma once

#include <unordered_set>

#include "ir/graph.h"
#include "rewrite/algebra/form.h"

// What keeps a square right when it is computed from the factors of its operand.

namespace plait::rewrite {

/// True where `magnitude` is so large that a product of `count` such numbers might overflow.
ir::Value is_too_large(const ir::Value& magnitude, int64_t count);

/// Adds to `product` the risks of multiplying the factors of `operand` by their like before each other. False if its
/// coefficients alone rule that out.
bool add_overflow_risks(Form& product, const Form& operand);

/// True where the sum of the squares of `form` over the labels `inner` is too small beside those of its summands for
/// a product that is multiplied out to be accurate. Null if that cannot be computed.
ir::Value cancels(const Form& form, const Ints& inner, DType dtype);

/// The ids of the values whose elements `graph` squares or takes the magnitude of, perhaps after scaling them.
std::unordered_set<int64_t> squared_values(const ir::Graph& graph);

/// The rows of a `scatter`, with those that go to one place added into the first of them. So the square of the result
/// is a sum of squares.
ir::Value merged_rows(const ir::Node& scatter);

}  // namespace plait::rewrite
