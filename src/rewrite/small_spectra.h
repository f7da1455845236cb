#pragma once

#include "rewrite/small_matrices.h"

// Jacobi's methods on a batch of small real matrices, with a fixed number of sweeps. The vectors' signs are not
// LAPACK's. A matrix that is not finite gives NaN.

namespace plait::rewrite::small {

/// The sweeps are known to suffice for so many values.
inline constexpr int64_t kLargestSpectrum = 6;

/// The matrix is the sum of `values[k]` times the outer product of `left[k]` and `right[k]`.
struct Spectrum {
  Row values;
  Matrix left, right;
};

/// Of the symmetric matrix that has `a`'s lower triangle, in ascending order.
Spectrum eigenvalues(Matrix a);
/// In descending order.
Spectrum singular_values(const Matrix& a);

}  // namespace plait::rewrite::small
