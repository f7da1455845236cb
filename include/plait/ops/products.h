#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Sums of products. The factors share one dtype, and nothing is conjugated unless that is stated.

namespace plait {

/// The product of the last two dimensions; the others broadcast. A vector counts as a row on the left and as a column
/// on the right.
Tensor matmul(const Tensor& input, const Tensor& other);
/// The matrix product of [n, k] and [k, m].
Tensor mm(const Tensor& input, const Tensor& mat2);
/// The matrix products of [b, n, k] and [b, k, m].
Tensor bmm(const Tensor& input, const Tensor& mat2);
/// The product of a matrix [n, k] and a vector [k].
Tensor mv(const Tensor& input, const Tensor& vec);
/// The inner product of two vectors.
Tensor dot(const Tensor& input, const Tensor& tensor);
/// `dot` with `input` conjugated.
Tensor vdot(const Tensor& input, const Tensor& other);
/// Sums over the last dimension of both.
Tensor inner(const Tensor& input, const Tensor& other);
/// The outer product of [n] and [m], which is [n, m]. Promotes.
Tensor outer(const Tensor& input, const Tensor& vec2);
/// The Kronecker product. Promotes.
Tensor kron(const Tensor& input, const Tensor& other);
/// The cross product along `dim`; by default the first of size 3.
Tensor cross(const Tensor& input, const Tensor& other, std::optional<int64_t> dim = {});

// beta * input + alpha * product. With `beta` 0, `input` is ignored, even if it holds NaN.
/// With the product `mm`.
Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, Scalar beta = 1, Scalar alpha = 1);
/// With the product `mv`.
Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, Scalar beta = 1, Scalar alpha = 1);
/// With the product `outer`.
Tensor addr(const Tensor& input, const Tensor& vec1, const Tensor& vec2, Scalar beta = 1, Scalar alpha = 1);
/// With the product `bmm`.
Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta = 1, Scalar alpha = 1);
/// With the products of `bmm` summed over the batch.
Tensor addbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta = 1, Scalar alpha = 1);

/// Sums over the last `dims` dimensions of `a` and the first of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, int64_t dims = 2);
/// Sums over each of `dims_a` together with its counterpart in `dims_b`.
Tensor tensordot(const Tensor& a, const Tensor& b, const Ints& dims_a, const Ints& dims_b);

/// Einstein's convention: `einsum("bij,bjk->bik", {a, b})`. A letter that repeats in one operand takes its diagonal,
/// "..." stands for the remaining dimensions, and sizes of 1 broadcast. Without "->" the result has the letters that
/// occur once, in alphabetical order.
Tensor einsum(std::string_view equation, const Tensors& operands);

}  // namespace plait
