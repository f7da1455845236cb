#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Reads and writes at computed positions. An index out of range throws `IndexError`, in compiled code too. Where
// several writes replace one element, the last wins.

namespace plait {

/// One item between Python's square brackets.
struct Index {
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Index(T position) : value(Size(position)) {}
  Index(Size position) : value(position) {}
  Index(Slice slice) : value(slice) {}
  Index(Ellipsis) : value(ellipsis) {}
  Index(NewAxis) : value(new_axis) {}
  /// Integer positions, or a bool mask.
  Index(Tensor tensor) : value(std::move(tensor)) {}

  std::variant<Size, Slice, Ellipsis, NewAxis, Tensor> value;
};
using Indices = std::vector<Index>;

/// `x[0, 1:3, ..., None, rows]` is `index(x, {0, Slice{1, 3}, ellipsis, new_axis, rows})`. It is a view unless an item
/// is a tensor; outside a transform a 0-d one counts as its integer.
/// A mask sets the result's shape, so it is read: it cannot be batched, or an input of `compile`.
Tensor index(const Tensor& input, const Indices& indices);
/// `input[indices] = values`, or `+=` with every repeated position counted under `accumulate`. One mask with a single
/// value is not read, so that works under every transform.
Tensor index_put_(const Tensor& input, const Indices& indices, const Tensor& values, bool accumulate = false);
/// `index_put_` on a copy.
Tensor index_put(const Tensor& input, const Indices& indices, const Tensor& values, bool accumulate = false);

// Whole entries along `dim`, named by a vector of positions.
/// The entries of `input` at `index`.
Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index);
/// `input`, with the entries of `source` at `index`.
Tensor index_copy(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source);
/// `input`, with `alpha` times the entries of `source` added at `index`.
Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha = 1);
/// As `index_add`, with `reduce` and `include_self` as for `scatter_reduce`.
Tensor index_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self = true);
/// `input`, with `value` in the entries at `index`.
Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& value);

// Single elements: `index` has the rank of `input`, and gives each element's position along `dim`.
/// result[i, j] = input[index[i, j], j], for `dim` 0.
Tensor gather(const Tensor& input, int64_t dim, const Tensor& index);
/// `gather` with broadcasting; on the flattened input without `dim`.
Tensor take_along_dim(const Tensor& input, const Tensor& indices, std::optional<int64_t> dim = {});
/// result[index[i, j], j] = src[i, j], for `dim` 0. `src` may be a number.
Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src);
/// As `scatter`, but adds.
Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src);
/// As `scatter`, but combines by `reduce`: "sum", "prod", "mean", "amax" or "amin". Without `include_self`, an element
/// that is written to does not count its own value.
Tensor scatter_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce,
                      bool include_self = true);
/// The elements of the flattened input at `index`.
Tensor take(const Tensor& input, const Tensor& index);
/// The write that `take` reads, on a copy.
Tensor put(const Tensor& input, const Tensor& index, const Tensor& source, bool accumulate = false);

/// The positions [count, rank] of the elements that are not zero. Reads `input`.
Tensor nonzero(const Tensor& input);
/// The first `size` of those positions, and rows of `fill_value` if there are fewer. It works under every transform.
Tensor nonzero_static(const Tensor& input, Size size, int64_t fill_value = -1);
/// The vector of the elements where `mask` holds. Reads `mask`.
Tensor masked_select(const Tensor& input, const Tensor& mask);
/// `input`, with the first elements of `source` in order where `mask` holds.
Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source);

}  // namespace plait
