#include "primitives/matrix_family.h"

namespace plait::ir {

void require_matrices(const Value& a) {
  require<ShapeError>(a.rank() >= 2, "expected matrices, but got shape {}", a.shape());
  require<TypeError>(is_inexact(a.dtype()) && !is_half(a.dtype()),
                     "expected float32, float64 or complex matrices, but got {}", a.dtype());
}

void require_square_matrices(const Value& a) {
  require_matrices(a);
  require<ShapeError>(row_count(a) == column_count(a), "expected square matrices, but got shape {}", a.shape());
}

Tangents apply_matrix_rule(MatrixRule rule, const Node& node, const Tangents& tangents) {
  int64_t batch_rank = node.input(0).rank() - 2;
  Values plain;
  std::optional<Value> live;
  for (const Tangent& t : tangents) {
    plain.push_back(dense(t));
    if (t.is_zero()) continue;
    Value own = any_live(t.live, range(batch_rank, t.value.rank()));
    live = live ? either_live(*live, own) : own;
  }
  Tangents results;
  for (const Value& result : rule(node, plain)) {
    bool masked = result && live && *live;
    results.push_back(
        {result, masked ? reshape(*live, join(live->shape(), Shape(result.rank() - batch_rank, 1))) : Value()});
  }
  return results;
}

Value completed_basis_tangent(const Value& basis, const Value& leading_tangent) {
  int64_t axis = basis.rank() - 1;
  Size count = column_count(leading_tangent);
  if (provably_equal(count, column_count(basis))) return leading_tangent;
  Value leading = slice_axis(basis, axis, 0, count);
  Value rest = slice_axis(basis, axis, count, column_count(basis) - count);
  return concat({leading_tangent, -matmul(leading, matmul(adjoint(leading_tangent), rest))}, axis);
}

}  // namespace plait::ir
