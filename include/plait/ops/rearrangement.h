#pragma once

#include "plait/ops/arguments.h"

// Operators that join, repeat or reorder elements into a new tensor.

namespace plait {

/// Joins along an existing dimension.
Tensor cat(const Tensors& tensors, int64_t dim = 0);
/// Joins along a new dimension.
Tensor stack(const Tensors& tensors, int64_t dim = 0);
/// Joins vectors end to end, and other tensors along dimension 1.
Tensor hstack(const Tensors& tensors);
/// Joins along dimension 0, with vectors as rows.
Tensor vstack(const Tensors& tensors);
/// Joins along dimension 2, after `atleast_3d`.
Tensor dstack(const Tensors& tensors);
/// As `hstack`, with vectors as columns.
Tensor column_stack(const Tensors& tensors);
/// The matrices along a diagonal, with zeros around them.
Tensor block_diag(const Tensors& tensors);

/// Copies of the whole tensor along each dimension; extra `repeats` add leading dimensions.
Tensor repeat(const Tensor& input, const Shape& repeats);
/// As `repeat`, but `dims` may leave out the leading dimensions.
Tensor tile(const Tensor& input, const Shape& dims);
/// Repeats each entry along `dim`, or each element of the flattened input.
Tensor repeat_interleave(const Tensor& input, Size repeats, std::optional<int64_t> dim = {});
/// With a count for each entry. Those set the result's shape, so they are read.
Tensor repeat_interleave_each(const Tensor& input, const Tensor& repeats, std::optional<int64_t> dim = {});

/// Reverses the order of the entries along each of `dims`.
Tensor flip(const Tensor& input, const Ints& dims);
/// Shifts cyclically toward higher positions; the flattened input without `dims`.
Tensor roll(const Tensor& input, const Shape& shifts, const IntOrInts& dims = {});
/// Turns `k` quarters, from the first of `dims` toward the second.
Tensor rot90(const Tensor& input, int64_t k = 1, const Ints& dims = {0, 1});

/// Zeroes what lies above the given diagonal of the last two dimensions.
Tensor tril(const Tensor& input, int64_t diagonal = 0);
/// Zeroes what lies below the given diagonal of the last two dimensions.
Tensor triu(const Tensor& input, int64_t diagonal = 0);
/// The matrix with a vector on its diagonal, or the diagonal of a matrix.
Tensor diag(const Tensor& input, int64_t diagonal = 0);
/// Matrices over `dim1` and `dim2` with the last dimension of `input` on their diagonals.
Tensor diag_embed(const Tensor& input, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);

// `input`, with `src` in place of the view that `select`, `slice` or `diagonal` gives.
Tensor select_scatter(const Tensor& input, const Tensor& src, int64_t dim, Size index);
Tensor slice_scatter(const Tensor& input, const Tensor& src, int64_t dim = 0, std::optional<Size> start = {},
                     std::optional<Size> end = {}, int64_t step = 1);
Tensor diagonal_scatter(const Tensor& input, const Tensor& src, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);

}  // namespace plait
