#pragma once

#include "ops/define.h"
#include "ops/support.h"
#include "plait/ops/linalg.h"
#include "primitives/linalg.h"

// What the linear algebra operators share.

namespace plait::linalg {

/// The tensor's value, or an error that calls it `name` unless it holds matrices of a dtype that LAPACK takes.
ir::Value matrices(const Tensor& tensor, std::string_view name = "A");
ir::Value square_matrices(const Tensor& tensor, std::string_view name = "A");
void require_square(const Tensor& tensor, std::string_view name);

/// Whether `b` holds a vector, not a matrix, for each of the matrices `a`.
bool holds_vectors(const Tensor& b, const ir::Value& a);
/// Matrices of one column as vectors.
ir::Value without_last_axis(const ir::Value& x);

/// For each vector of `ok`, the position from 1 of its first false element, or else 0, in int32.
ir::Value first_failure(const ir::Value& ok);
ir::Value first_zero_pivot(const ir::Lu& factors);
/// The position that a failed check reports is the matrix's index in the batch.
void check_nonsingular(const ir::Lu& factors);
/// The user's `pivots`, which count from 1, as `ir::Lu` holds them, with a check that they name rows of `packed`.
ir::Value checked_pivots(const Tensor& pivots, const ir::Value& packed);

/// The results of `primitive`, a spectral decomposition, with a check that it succeeded.
ir::Values checked_spectrum(ir::Values (*primitive)(const ir::Value&, ir::Basis), const ir::Value& a, ir::Basis basis);

/// What stands for a result that was not asked for.
Tensor omitted(DType dtype);

}  // namespace plait::linalg
