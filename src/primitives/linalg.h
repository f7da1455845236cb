#pragma once

#include "primitives/matrices.h"

// Dense linear algebra on the last two axes of float32, float64 and complex values. The other axes are a batch.
// Nothing here throws on data: a factorization that fails shows it in its results, and the caller adds the check.

namespace plait::ir {

/// Row-pivoted LU factors, as LAPACK packs them: L has a unit diagonal that is not stored.
struct Lu {
  Value packed;
  /// Step i swapped row i with row `pivots[i]`. They are int64, and count from 0.
  Value pivots;
};
/// A singular matrix has a zero on the diagonal.
Lu lu(const Value& a);
extern const Primitive kLu;

/// The order in which the swaps of `pivots` leave `size` rows: row i of L U is row `result[i]` of A. A pivot that is
/// out of range is clamped.
Value pivot_order(const Value& pivots, Size size);
extern const Primitive kPivotOrder;  // size

/// The lower triangular L with A = L Lᴴ, from A's lower triangle. Where A is not positive definite, the first
/// diagonal element that is not positive tells where that showed.
Value cholesky(const Value& a);
extern const Primitive kCholesky;

/// X with T X = B, or Tᵀ X = B. The batch axes broadcast.
Value triangular_solve(const Value& a, Triangle triangle, const Value& b, bool transposed = false);
extern const Primitive kTriangularSolve;  // triangle, transposed

/// X with A X = B, or Aᵀ X = B, computed from `factors`, which are A's. The derivative goes straight to A, not through
/// the factors, so that at every order it costs only more solves. The batch axes broadcast.
Value solve(const Value& a, const Lu& factors, const Value& b, bool transposed = false);
extern const Primitive kSolve;  // transposed; the inputs are A, the packed factors, the pivots and B

/// The derivative along `direction` of A's cofactors, which are the gradient of its determinant. It divides by no
/// pivot that may be small, so it holds at singular matrices.
Value cofactor_derivative(const Value& a, const Value& direction);
/// Each further input is the direction of a further derivative.
extern const Primitive kCofactorDerivative;

/// How many orthonormal vectors a factorization also gives: none, min(rows, columns), or enough to span the space.
/// Those beyond the thin ones have the least derivative that keeps them orthogonal.
enum class Basis : uint8_t { none, thin, full };

/// R, then Q.
Values qr(const Value& a, Basis basis);
extern const Primitive kQr;  // basis

// A matrix that is not finite, or on which the iteration does not converge, gives NaN.

/// Complex eigenvalues, then eigenvectors of norm 1.
Values eig(const Value& a, Basis basis);
/// Ascending eigenvalues, then eigenvectors, of the Hermitian matrix that has A's lower triangle.
Values eigh(const Value& a, Basis basis);
/// Descending singular values, then U and Vᴴ.
Values svd(const Value& a, Basis basis);
extern const Primitive kEig, kEigh, kSvd;  // basis

Value matrix_exp(const Value& a);
extern const Primitive kMatrixExp;
/// Inputs A and E: the derivative of `matrix_exp` at A in the direction E.
extern const Primitive kMatrixExpDerivative;

namespace attr {
inline constexpr Key<Triangle> triangle{"triangle"};
inline constexpr Key<bool> transposed{"transposed"};
inline constexpr Key<Basis> basis{"basis"};
}  // namespace attr

}  // namespace plait::ir
