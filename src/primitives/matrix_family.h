#pragma once

#include "primitives/builder.h"
#include "primitives/linalg.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"

// What the rules of the linear algebra primitives share.

namespace plait::ir {

/// Throw unless `a` holds matrices of a dtype that LAPACK takes.
void require_matrices(const Value& a);
void require_square_matrices(const Value& a);

/// A derivative rule on plain values. A null tangent is a symbolic zero, in the arguments and in the results.
using MatrixRule = Values (*)(const Node& node, const Values& tangents);

/// Applies `rule`. Every element of a matrix bears on every other, so the results are masked by whole matrices.
Tangents apply_matrix_rule(MatrixRule rule, const Node& node, const Tangents& tangents);

template <MatrixRule rule>
Tangents matrix_jvp(const Node& node, const Tangents& tangents, Mode /*mode*/) {
  return apply_matrix_rule(rule, node, tangents);
}

/// `map(t)`, for a linear `map` that acts on each matrix alone.
template <typename Map>
Tangent each_matrix(const Tangent& t, const Map& map) {
  if (t.is_zero() || !t.live) return each(t, map);
  Ints matrix_axes{t.value.rank() - 2, t.value.rank() - 1};
  Value live = any_live(t.live, matrix_axes);
  return {map(varies_along(t.live, matrix_axes) ? dense(t) : t.value),
          live ? reshape(live, join(live.shape(), {1, 1})) : live};
}

/// The sum of two terms, of which one may be null.
inline Value plus(const Value& a, const Value& b) { return !a ? b : !b ? a : a + b; }

/// Given the tangent of the leading columns of the unitary `basis`, the least tangent of all that keeps it unitary.
Value completed_basis_tangent(const Value& basis, const Value& leading_tangent);

}  // namespace plait::ir
