#pragma once

#include "ir/value.h"

// Local rewrites of a node in the simplifier's normal form. Each gives a simpler value of the same type, or null.
// They keep derivatives, and cancel a NaN only against a structural zero.

namespace plait::rewrite {

ir::Value elementwise_identities(const ir::Node& node);
/// For reductions, contractions, diagonals and indexing.
ir::Value linear_identities(const ir::Node& node);
/// For slices, updates and concatenations, and for operations on updates of zeros.
ir::Value slicing_identities(const ir::Node& node);

inline ir::Value apply_identities(const ir::Node& node) {
  for (auto* identities : {elementwise_identities, linear_identities, slicing_identities}) {
    if (ir::Value simpler = identities(node)) return simpler;
  }
  return {};
}

}  // namespace plait::rewrite
