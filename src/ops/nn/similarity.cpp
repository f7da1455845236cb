#include "plait/ops/nn/similarity.h"

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/arithmetic.h"
#include "plait/ops/norms.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {

Tensor normalize(const Tensor& input, double p, const Dims& dim, double eps) {
  if (!is_recording()) return eagerly("normalize", &normalize, input, p, dim, eps);
  return operation("normalize", [&] {
    require_inexact(input);
    const Tensor x = tensor_of(widened(input));
    const ir::Value length = value_of(linalg::vector_norm(x, p, dim, true));
    return to(x / tensor_of(ir::select(length < eps, eps, length)), input.dtype());
  });
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  if (!is_recording()) return eagerly("cosine_similarity", &cosine_similarity, x1, x2, dim, eps);
  return operation("cosine_similarity", [&] {
    const DType dtype = result_type({x1, x2});
    require<TypeError>(is_floating(dtype), "expected floating arguments, but got {} and {}", x1.dtype(), x2.dtype());
    require<ValueError>(eps >= 0, "expected eps to be at least 0, but got {}", eps);
    const Tensors both = broadcast_tensors({tensor_of(widened(x1, dtype)), tensor_of(widened(x2, dtype))});
    return to(sum(normalize(both[0], 2, dim, eps) * normalize(both[1], 2, dim, eps), dim), dtype);
  });
}

Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p, double eps, bool keepdim) {
  if (!is_recording()) return eagerly("pairwise_distance", &pairwise_distance, x1, x2, p, eps, keepdim);
  return operation("pairwise_distance", [&] { return linalg::vector_norm(x1 - x2 + eps, p, -1, keepdim); });
}

namespace {

const registry::Family kSimilarity("Similarity",
                                   {
                                       {"normalize(input, p=2.0, dim=1, eps=1e-12)", &normalize},
                                       {"cosine_similarity(x1, x2, dim=1, eps=1e-08)", &cosine_similarity},
                                       {"pairwise_distance(x1, x2, p=2.0, eps=1e-06, keepdim=False)",
                                        &pairwise_distance},
                                   });

}  // namespace
}  // namespace plait
