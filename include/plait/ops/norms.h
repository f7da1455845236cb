#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Norms and distances, of floating or complex tensors. The derivative of a norm that is 0 is 0.

namespace plait {

/// A number, which may be infinite, or "fro" or "nuc".
using NormOrder = std::variant<double, std::string_view>;

namespace linalg {

/// sum(|x|^ord)^(1 / ord). The infinities give the extremes of |x|, and 0 counts the elements that are not zero.
Tensor vector_norm(const Tensor& x, double ord = 2, const Dims& dim = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});
/// `ord` is "fro", "nuc", or 1, 2 or infinity with either sign.
Tensor matrix_norm(const Tensor& input, NormOrder ord = "fro", const Ints& dim = {-2, -1}, bool keepdim = false,
                   std::optional<DType> dtype = {});
/// The vector norm over one dimension or the matrix norm over two. Without `ord`, the 2-norm of the elements.
Tensor norm(const Tensor& input, std::optional<NormOrder> ord = {}, const Dims& dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});

}  // namespace linalg

/// The vector norm of the elements, however many dimensions they span; or the nuclear norm for "nuc".
Tensor norm(const Tensor& input, std::optional<NormOrder> p = {}, const Dims& dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
/// The `p`-norm of input - other.
Tensor dist(const Tensor& input, const Tensor& other, double p = 2);
/// The `p`-norm distances [..., m, n] between the rows of `x1` [..., m, d] and of `x2` [..., n, d].
/// Euclidean ones come from a matrix product, which is faster but cancels for close points, under `compute_mode`
/// "use_mm_for_euclid_dist", and by default for more than 25 rows; never under "donot_use_mm_for_euclid_dist".
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2,
             std::string_view compute_mode = "use_mm_for_euclid_dist_if_necessary");
/// The `p`-norm distances between the rows i < j of a matrix, in row-major order.
Tensor pdist(const Tensor& input, double p = 2);

}  // namespace plait
