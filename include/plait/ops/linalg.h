#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Linear algebra on the last two dimensions; the others are a batch, and broadcast. Matrices are float32, float64,
// complex64 or complex128. A singular or indefinite one throws `LinAlgError` with its index in the batch; the `_ex`
// forms instead return `info`, which is 0 or the position, from 1, of the pivot that failed.

namespace plait {

using TensorTriple = std::tuple<Tensor, Tensor, Tensor>;

namespace linalg {

// Linear systems.

/// X with A X = B, or X A = B unless `left`. B counts as vectors if it has one dimension, or A's without the last.
/// Derivatives of every order reuse the one factorization.
Tensor solve(const Tensor& A, const Tensor& B, bool left = true);
/// As `solve`, and info.
TensorPair solve_ex(const Tensor& A, const Tensor& B, bool left = true, bool check_errors = false);
/// As `solve`, for a triangular A. Reads one triangle, without the diagonal if `unitriangular`.
Tensor solve_triangular(const Tensor& A, const Tensor& B, bool upper, bool left = true, bool unitriangular = false);
/// `solve` from the results of `lu_factor`, for A or its `adjoint`.
Tensor lu_solve(const Tensor& LU, const Tensor& pivots, const Tensor& B, bool left = true, bool adjoint = false);
/// The inverse of A.
Tensor inv(const Tensor& A);
/// The inverse and info.
TensorPair inv_ex(const Tensor& A, bool check_errors = false);

// Determinants.

/// The determinant. Its first and second derivatives are right at singular matrices too.
Tensor det(const Tensor& A);
/// The determinant's sign, or phase, and the logarithm of its magnitude.
TensorPair slogdet(const Tensor& A);

// Factorizations.

/// L below the diagonal and U on and above it, and the rows that were swapped, counted from 1.
TensorPair lu_factor(const Tensor& A, bool pivot = true);
/// As `lu_factor`, and info.
TensorTriple lu_factor_ex(const Tensor& A, bool pivot = true, bool check_errors = false);
/// P, L and U with A = P L U.
TensorTriple lu(const Tensor& A, bool pivot = true);
/// L with A = L Lᴴ, or its adjoint if `upper`. Reads that triangle of A, and has a Hermitian gradient.
Tensor cholesky(const Tensor& A, bool upper = false);
/// As `cholesky`, and info.
TensorPair cholesky_ex(const Tensor& A, bool upper = false, bool check_errors = false);
/// Q and R. `mode` is "reduced", "complete", or "r" for an empty Q.
TensorPair qr(const Tensor& A, std::string_view mode = "reduced");
/// The leading columns of the product of the reflections I - tau[i] v vᴴ, where v is 1 at i and A's column i below.
Tensor householder_product(const Tensor& A, const Tensor& tau);

// Spectra. A matrix that is not finite throws, but gives NaN in `eigh` and `eigvalsh`. The vectors' derivatives are
// infinite or NaN where values repeat. The gradient of a function of a complex vector's arbitrary phase throws.

/// Complex eigenvalues, and eigenvectors of norm 1 as columns.
TensorPair eig(const Tensor& A);
/// The eigenvalues of `eig`.
Tensor eigvals(const Tensor& A);
/// Ascending eigenvalues and their eigenvectors. Reads the triangle "L" or "U", and has a Hermitian gradient.
TensorPair eigh(const Tensor& A, std::string_view UPLO = "L");
/// The eigenvalues of `eigh`.
Tensor eigvalsh(const Tensor& A, std::string_view UPLO = "L");
/// U, descending S, and Vᴴ with A = U diag(S) Vᴴ.
TensorTriple svd(const Tensor& A, bool full_matrices = true);
/// The singular values, in descending order.
Tensor svdvals(const Tensor& A);

// Least squares. Singular values up to max(atol, rtol * the largest) count as zero. Without either, `rtol` is the
// dtype's epsilon times the larger extent.

/// The Moore-Penrose pseudoinverse.
Tensor pinv(const Tensor& A, const std::optional<Tensor>& atol = {}, const std::optional<Tensor>& rtol = {},
            bool hermitian = false);
/// How many singular values are not zero.
Tensor matrix_rank(const Tensor& A, const std::optional<Tensor>& atol = {}, const std::optional<Tensor>& rtol = {},
                   bool hermitian = false);
/// The X of least norm among those that minimize |A X - B|, the squared residuals, the rank and the singular values.
/// Every driver uses the singular value decomposition; as in PyTorch, it decides which results are empty. Unlike
/// there, the residuals of a tall matrix are not withheld when its rank is deficient.
std::tuple<Tensor, Tensor, Tensor, Tensor> lstsq(const Tensor& A, const Tensor& B, std::optional<double> rcond = {},
                                                 std::optional<std::string_view> driver = {});

// Functions of a matrix.

/// The exponential, the sum of Aᵏ / k!.
Tensor matrix_exp(const Tensor& A);
/// The positive definite root of a positive definite matrix. Reads the lower triangle, and has a Hermitian gradient.
Tensor matrix_sqrth(const Tensor& A);
/// U with orthonormal columns and a positive semidefinite H, with A = U H. Derivatives exist where A has full rank.
TensorPair polar(const Tensor& A);
/// A multiplied by itself `n` times. Takes any dtype unless `n` is negative.
Tensor matrix_power(const Tensor& A, int64_t n);

}  // namespace linalg

/// The logarithm of the determinant; NaN where a real one is negative.
Tensor logdet(const Tensor& input);
/// P, L and U from the results of `lu_factor`. Those not asked for are empty.
TensorTriple lu_unpack(const Tensor& LU_data, const Tensor& LU_pivots, bool unpack_data = true,
                       bool unpack_pivots = true);
/// Q `other`, or `other` Q unless `left`, where Q is the square `householder_product`, or its adjoint if `transpose`.
Tensor ormqr(const Tensor& input, const Tensor& tau, const Tensor& other, bool left = true, bool transpose = false);
/// X with A X = B, from A's Cholesky factor.
Tensor cholesky_solve(const Tensor& B, const Tensor& L, bool upper = false);
/// The inverse of A, from its Cholesky factor.
Tensor cholesky_inverse(const Tensor& L, bool upper = false);

}  // namespace plait
