#include "primitives/matrix_family.h"

namespace plait::ir {
namespace {

/// A U⁻¹, for the upper triangle U of `u`.
Value divided_on_the_right(const Value& a, const Value& u) {
  return transposed(triangular_solve(u, Triangle::upper, transposed(a), /*transposed=*/true));
}

/// With both factors completed to square matrices, L⁻¹ Pᵀ dA U⁻¹ = L⁻¹ dL + dU U⁻¹ splits at the diagonal.
Values lu_tangent(const Node& node, const Values& t) {
  Value packed = node.output(0);
  Size rows = row_count(packed);
  Size columns = column_count(packed);
  Value l = triangular(resized(packed, rows, rows), Triangle::unit_lower);
  Value u = stored_part(resized(packed, columns, columns), Triangle::upper);
  if (!provably_less(columns, rows + 1)) {
    u = select(on_diagonal(u) & (iota(columns) >= size_value(rows)), 1, u);
  }
  Value permuted = take_rows(t[0], pivot_order(node.output(1), rows));
  Value both = divided_on_the_right(triangular_solve(l, Triangle::unit_lower, permuted), u);
  return {select(diagonal_offsets(rows, columns) < 0, matmul(l, stored_part(both, Triangle::unit_lower)),
                 matmul(stored_part(both, Triangle::upper), u)),
          {}};
}

/// L⁻¹ dA L⁻ᴴ is L⁻¹ dL plus its adjoint.
Values cholesky_tangent(const Node& node, const Values& t) {
  Value l = node.output();
  Value half = triangular_solve(l, Triangle::lower, hermitian_part(t[0]));
  Value both = triangular_solve(l, Triangle::lower, adjoint(half));
  Value lower = stored_part(both, Triangle::lower) * select(on_diagonal(l), 0.5, literal(1, l.dtype()));
  return {stored_part(matmul(l, lower), Triangle::lower)};
}

/// On the leading columns, Qᴴ dA R⁻¹ = Qᴴ dQ + dR R⁻¹: a skew-Hermitian matrix plus a triangle with a real diagonal.
Values qr_tangent(const Node& node, const Values& t) {
  const Value& a = node.input(0);
  Basis basis = node[attr::basis];
  Values factors = basis == Basis::none ? qr(a, Basis::thin) : node.outputs();
  Size rows = row_count(a);
  Size rank = min(rows, column_count(a));
  Value r = resized(factors[0], rank, column_count(a));
  Value q = resized(factors[1], rows, rank);

  Value scaled = divided_on_the_right(resized(t[0], rows, rank), resized(r, rank, rank));
  Value both = matmul(adjoint(q), scaled);
  Value lower = stored_part(both, Triangle::lower) * select(on_diagonal(both), 0.5, literal(1, a.dtype()));
  Value rotation = lower - adjoint(lower);
  Value dr = stored_part(matmul(adjoint(q), t[0]) - matmul(rotation, r), Triangle::upper);
  if (basis == Basis::none) return {dr};
  Value dq = provably_equal(rows, rank) ? matmul(q, rotation) : scaled + matmul(q, rotation - both);
  return {resized(dr, row_count(factors[0]), column_count(a)), completed_basis_tangent(factors[1], dq)};
}

}  // namespace

constinit const Primitive kLu{
    .name = "lu",
    .infer = [](const Values& inputs, const Attributes&) -> Types {
      const Value& a = inputs[0];
      require_matrices(a);
      return {a.type(), {int64, batch_of(a, {min(row_count(a), column_count(a))})}};
    },
    .jvp = matrix_jvp<lu_tangent>,
    .batch = batch_along_leading_axis,
};

Lu lu(const Value& a) {
  Values results = apply_all(kLu, {a});
  return {results[0], results[1]};
}

constinit const Primitive kPivotOrder{
    .name = "pivot_order",
    .infer = [](const Values& inputs, const Attributes& a) -> Types {
      const Value& pivots = inputs[0];
      require_dtype(pivots.dtype(), int64);
      require<ShapeError>(pivots.rank() >= 1 && pivots.shape().back() <= a[attr::size],
                          "expected at most {} pivots for each matrix, but got shape {}", a[attr::size],
                          pivots.shape());
      return {{int64, placed(pivots.shape(), {pivots.rank() - 1}, {a[attr::size]})}};
    },
    .batch = batch_along_leading_axis,
};

Value pivot_order(const Value& pivots, Size size) { return apply(kPivotOrder, {pivots}, {attr::size(size)}); }

constinit const Primitive kCholesky{
    .name = "cholesky",
    .infer = [](const Values& inputs, const Attributes&) -> Types {
      require_square_matrices(inputs[0]);
      return {inputs[0].type()};
    },
    .jvp = matrix_jvp<cholesky_tangent>,
    .batch = batch_along_leading_axis,
};

Value cholesky(const Value& a) { return apply(kCholesky, {a}); }

constinit const Primitive kQr{
    .name = "qr",
    .infer =
        [](const Values& inputs, const Attributes& attributes) {
          const Value& a = inputs[0];
          require_matrices(a);
          Basis basis = attributes[attr::basis];
          Size inner = basis == Basis::full ? row_count(a) : min(row_count(a), column_count(a));
          Types types{{a.dtype(), batch_of(a, {inner, column_count(a)})}};
          if (basis != Basis::none) types.push_back({a.dtype(), batch_of(a, {row_count(a), inner})});
          return types;
        },
    .jvp = matrix_jvp<qr_tangent>,
    .batch = batch_along_leading_axis,
};

Values qr(const Value& a, Basis basis) { return apply_all(kQr, {a}, {attr::basis(basis)}); }

}  // namespace plait::ir
