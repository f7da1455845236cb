#pragma once

#include "plait/ops/arguments.h"

// Directions and distances of the vectors along one dimension.

namespace plait {

/// Divides by the `p`-norm along `dim`, or by `eps` if that is larger.
Tensor normalize(const Tensor& input, double p = 2, const Dims& dim = 1, double eps = 1e-12);
/// The inner product along `dim` of the normalized, broadcast arguments.
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim = 1, double eps = 1e-8);
/// The `p`-norm of x1 - x2 + eps along the last dimension.
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p = 2, double eps = 1e-6, bool keepdim = false);

}  // namespace plait
