#pragma once

#include "plait/ops/arguments.h"

// Operators whose results share their elements with `input`: a write to either shows in both.

namespace plait {

/// The same elements in another shape. One size may be -1, and is inferred. Copies where the strides allow no view.
Tensor reshape(const Tensor& input, const Shape& shape);
/// PyTorch's `Tensor.view`: as `reshape`, but throws instead of copying.
Tensor reshape_view(const Tensor& input, const Shape& size);
/// Merges the dimensions from `start_dim` to `end_dim`, both included. May copy, as `reshape`.
Tensor flatten(const Tensor& input, int64_t start_dim = 0, int64_t end_dim = -1);
/// Splits `dim` into `sizes`.
Tensor unflatten(const Tensor& input, int64_t dim, const Shape& sizes);
/// Removes every dimension of size 1.
Tensor squeeze(const Tensor& input);
/// Removes those of `dim` that have size 1.
Tensor squeeze(const Tensor& input, const IntOrInts& dim);
/// Inserts a dimension of size 1.
Tensor unsqueeze(const Tensor& input, int64_t dim);
/// A 0-d tensor as [1]; any other as it is.
Tensor atleast_1d(const Tensor& input);
/// Adds leading dimensions of size 1 until there are two.
Tensor atleast_2d(const Tensor& input);
/// Makes [1, 1, 1] of a 0-d tensor, [1, n, 1] of a vector, and [m, n, 1] of a matrix.
Tensor atleast_3d(const Tensor& input);

/// Dimension i of the result is dimension `dims[i]` of `input`.
Tensor permute(const Tensor& input, const Ints& dims);
/// Swaps two dimensions.
Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1);
/// Moves the dimensions at `source` to `destination`. The others keep their order.
Tensor movedim(const Tensor& input, const IntOrInts& source, const IntOrInts& destination);
/// Transposes a matrix; a vector or a 0-d tensor stays as it is.
Tensor t(const Tensor& input);
/// Transposes the last two dimensions.
Tensor mT(const Tensor& input);
/// The conjugate of `mT`; a copy if `input` is complex.
Tensor mH(const Tensor& input);

/// Repeats dimensions of size 1, and adds leading ones. A size of -1 keeps the dimension.
Tensor expand(const Tensor& input, const Shape& size);
/// Each tensor, expanded to the shape that all broadcast to.
Tensors broadcast_tensors(const Tensors& tensors);
/// Grids of all combinations of the vectors' elements. With `indexing` "xy" the first two dimensions are swapped.
Tensors meshgrid(const Tensors& tensors, std::string_view indexing = "ij");

/// One entry along `dim`, which is removed.
Tensor select(const Tensor& input, int64_t dim, Size index);
/// `length` entries from `start` on.
Tensor narrow(const Tensor& input, int64_t dim, Size start, Size length);
/// Python's `start:end:step` along `dim`. The step is positive.
Tensor slice(const Tensor& input, int64_t dim = 0, std::optional<Size> start = {}, std::optional<Size> end = {},
             int64_t step = 1);
/// Removes both dimensions and appends their diagonal. A positive `offset` lies above the main one.
Tensor diagonal(const Tensor& input, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
/// Windows of `size` entries, `step` apart. `dimension` counts them, and a new last dimension runs inside one.
Tensor unfold(const Tensor& input, int64_t dimension, Size size, int64_t step);
/// Any positions among the elements of the dense tensor that `input` is a view of. Under `vmap` those are one
/// example's.
Tensor as_strided(const Tensor& input, const Ints& size, const Ints& stride,
                  std::optional<int64_t> storage_offset = {});

/// Pieces of `split_size` entries; the last may be shorter.
Tensors split(const Tensor& input, Size split_size, int64_t dim = 0);
/// Pieces with the given numbers of entries.
Tensors split_with_sizes(const Tensor& input, const Shape& split_sizes, int64_t dim = 0);
/// At most `chunks` pieces of one size, apart from the last.
Tensors chunk(const Tensor& input, int64_t chunks, int64_t dim = 0);
/// Exactly `sections` pieces, whose sizes differ by at most 1.
Tensors tensor_split(const Tensor& input, int64_t sections, int64_t dim = 0);
/// Every entry along `dim`, which is removed.
Tensors unbind(const Tensor& input, int64_t dim = 0);

}  // namespace plait
