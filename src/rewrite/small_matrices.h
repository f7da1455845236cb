#pragma once

#include "primitives/matrices.h"

// The textbook algorithms on a batch of small real matrices, each of whose entries is a value of its own. They make
// straight-line elementwise code, and pivot by `select`.

namespace plait::rewrite::small {

using Row = ir::Values;
using Matrix = std::vector<Row>;

Matrix identity(size_t size, const ir::Value& model);
ir::Value dot(const Row& x, const Row& y);
Matrix transposed(const Matrix& a);
Row flattened(const Matrix& a);

/// Overwrites `a` with its packed factors, and gives the pivots. They keep `a`'s dtype, and so its vector width.
Row factor_lu(Matrix& a);
/// As `ir::pivot_order`, for pivots that name no row above their own.
Row pivot_order(const Row& pivots, int64_t size);
void factor_cholesky(Matrix& a);
/// Overwrites `a` with R, and gives Qᵀ, both of full height. The signs are LAPACK's.
Matrix factor_qr(Matrix& a);

/// Overwrites `x` with T⁻¹ x or T⁻ᵀ x.
void substitute(const Matrix& a, ir::Triangle triangle, bool transposed, Matrix& x);
/// Overwrites `x` with A⁻¹ x or A⁻ᵀ x.
void solve_factored(const Matrix& packed, const Row& pivots, bool transposed, Matrix& x);

/// As `ir::cofactor_derivative`.
Matrix cofactor_derivative(Matrix a, std::vector<Matrix> directions);

}  // namespace plait::rewrite::small
