#include "ops/linalg/support.h"
#include "ops/pure.h"

namespace plait {
namespace linalg {
namespace {

using ir::Triangle;
using ir::Value;

/// Every system is solved from the left: X A = B is Aᵀ Xᵀ = Bᵀ. This makes the exchange, and undoes it.
Value from_the_left(const Value& b, bool left) { return left ? b : ir::transposed(b); }

/// The right-hand side `b` for the square matrices `a`, as seen from the left.
Value right_hand_side(const Value& a, const Value& b, bool left) {
  require<TypeError>(a.dtype() == b.dtype(), "expected B to have the matrix's dtype {}, but got {}", a.dtype(),
                     b.dtype());
  Value seen = from_the_left(b, left);
  require<ShapeError>(ir::row_count(seen) == ir::row_count(a), "incompatible shapes {} of A and {} of B for {}",
                      a.shape(), b.shape(), left ? "A X = B" : "X A = B");
  return seen;
}

/// The factors that solve with `a`. They need no derivative, since `ir::solve` has its own.
ir::Lu factors_for_solving(const Value& a, bool check_errors) {
  ir::Lu factors = ir::lu(ir::detach(a));
  if (check_errors) check_nonsingular(factors);
  return factors;
}

Value solve_with(const Value& a, const ir::Lu& factors, const Tensor& B, bool left) {
  require_min_rank(B, "B", 1);
  bool vectors = holds_vectors(B, a);
  require<ShapeError>(left || !vectors, "with left=False, B of shape {} would be taken for vectors; give it as rows",
                      B.shape());
  Value b = right_hand_side(a, vectors ? ir::as_column(value_of(B)) : value_of(B), left);
  Value x = from_the_left(ir::solve(a, factors, b, /*transposed=*/!left), left);
  return vectors ? without_last_axis(x) : x;
}

Value invert_with(const Value& a, const ir::Lu& factors) {
  return ir::solve(a, factors, ir::identity_matrix(a.shape(), a.dtype()));
}

/// A⁻¹ B for A = L Lᴴ, or for A = Uᴴ U.
Value solve_by_cholesky(const Value& factor, bool upper, const Value& b) {
  Triangle triangle = upper ? Triangle::upper : Triangle::lower;
  auto by_factor = [&](const Value& x) { return ir::triangular_solve(factor, triangle, x); };
  auto by_adjoint = [&](const Value& x) { return ir::triangular_solve(ir::conj(factor), triangle, x, true); };
  return upper ? by_factor(by_adjoint(b)) : by_adjoint(by_factor(b));
}

}  // namespace

Tensor solve(const Tensor& A, const Tensor& B, bool left) {
  if (!is_recording()) return eagerly("linalg.solve", &solve, A, B, left);
  return operation("linalg.solve", [&] {
    Value a = square_matrices(A);
    return solve_with(a, factors_for_solving(a, /*check_errors=*/true), B, left);
  });
}

TensorPair solve_ex(const Tensor& A, const Tensor& B, bool left, bool check_errors) {
  return operation("linalg.solve_ex", [&] {
    Value a = square_matrices(A);
    ir::Lu factors = factors_for_solving(a, check_errors);
    return TensorPair{tensor_of(solve_with(a, factors, B, left)), tensor_of(first_zero_pivot(factors))};
  });
}

Tensor inv(const Tensor& A) {
  if (!is_recording()) return eagerly("linalg.inv", &inv, A);
  return operation("linalg.inv", [&] {
    Value a = square_matrices(A);
    return invert_with(a, factors_for_solving(a, /*check_errors=*/true));
  });
}

TensorPair inv_ex(const Tensor& A, bool check_errors) {
  return operation("linalg.inv_ex", [&] {
    Value a = square_matrices(A);
    ir::Lu factors = factors_for_solving(a, check_errors);
    return TensorPair{tensor_of(invert_with(a, factors)), tensor_of(first_zero_pivot(factors))};
  });
}

Tensor solve_triangular(const Tensor& A, const Tensor& B, bool upper, bool left, bool unitriangular) {
  if (!is_recording()) return eagerly("linalg.solve_triangular", &solve_triangular, A, B, upper, left, unitriangular);
  return operation("linalg.solve_triangular", [&] {
    Value a = square_matrices(A);
    Triangle triangle = unitriangular ? (upper ? Triangle::unit_upper : Triangle::unit_lower)
                                      : (upper ? Triangle::upper : Triangle::lower);
    Value b = right_hand_side(a, matrices(B, "B"), left);
    return from_the_left(ir::triangular_solve(a, triangle, b, /*transposed=*/!left), left);
  });
}

Tensor lu_solve(const Tensor& LU, const Tensor& pivots, const Tensor& B, bool left, bool adjoint) {
  return operation("linalg.lu_solve", [&] {
    Value packed = square_matrices(LU, "LU");
    Value order = ir::pivot_order(checked_pivots(pivots, packed), ir::row_count(packed));
    Value x = right_hand_side(packed, matrices(B, "B"), left);
    if (adjoint) packed = ir::conj(packed);
    if (left != adjoint) {
      x = ir::triangular_solve(packed, Triangle::unit_lower, ir::take_rows(x, order));
      x = ir::triangular_solve(packed, Triangle::upper, x);
    } else {
      x = ir::triangular_solve(packed, Triangle::upper, x, /*transposed=*/true);
      x = ir::triangular_solve(packed, Triangle::unit_lower, x, /*transposed=*/true);
      x = ir::put_rows(x, order);
    }
    return from_the_left(x, left);
  });
}

}  // namespace linalg

Tensor cholesky_solve(const Tensor& B, const Tensor& L, bool upper) {
  return operation("cholesky_solve", [&] {
    ir::Value factor = linalg::square_matrices(L, "the factor");
    return linalg::solve_by_cholesky(factor, upper, linalg::right_hand_side(factor, linalg::matrices(B, "B"), true));
  });
}

Tensor cholesky_inverse(const Tensor& L, bool upper) {
  return operation("cholesky_inverse", [&] {
    ir::Value factor = linalg::square_matrices(L, "the factor");
    return linalg::solve_by_cholesky(factor, upper, ir::identity_matrix(factor.shape(), factor.dtype()));
  });
}

namespace {

/// The older form of `solve_triangular`, which also gives A for each system.
TensorPair triangular_solve(const Tensor& B, const Tensor& A, bool upper, bool transpose, bool unitriangular) {
  return operation("triangular_solve", [&] {
    const ir::Value a = linalg::square_matrices(A);
    const Tensor x = linalg::solve_triangular(transpose ? tensor_of(ir::transposed(a)) : A, B, upper != transpose,
                                              /*left=*/true, unitriangular);
    return TensorPair{x, tensor_of(broadcast_to(a, ir::batch_of(value_of(x), {A.size(-2), A.size(-1)})))};
  });
}

const registry::Family kSolves(
    "Linear algebra",
    {
        {"linalg.solve(A, B, *, left=True)", &linalg::solve},
        {"linalg.solve_ex(A, B, *, left=True, check_errors=False) -> (result, info)", &linalg::solve_ex},
        {"linalg.inv|inverse(A)", &linalg::inv},
        {"linalg.inv_ex(A, *, check_errors=False) -> (inverse, info)", &linalg::inv_ex},
        {"linalg.solve_triangular(A, B, *, upper, left=True, unitriangular=False)", &linalg::solve_triangular},
        {"triangular_solve(input, A, upper=True, transpose=False, unitriangular=False) -> (solution, "
         "cloned_coefficient)",
         &triangular_solve},
        {"linalg.lu_solve(LU, pivots, B, *, left=True, adjoint=False)", &linalg::lu_solve},
        {"lu_solve(input, LU_data, LU_pivots)",
         [](const Tensor& B, const Tensor& LU, const Tensor& pivots) { return linalg::lu_solve(LU, pivots, B); }},
        {"cholesky_solve(input, input2, upper=False)", &cholesky_solve},
        {"cholesky_inverse(input, upper=False)", &cholesky_inverse},
    });

}  // namespace
}  // namespace plait
