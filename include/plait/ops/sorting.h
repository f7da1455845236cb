#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Order statistics. Sorting is always stable, and NaN is the largest value. A pair holds values and their positions.

namespace plait {

/// The elements in order along `dim`, and where each came from.
TensorPair sort(const Tensor& input, int64_t dim = -1, bool descending = false);
/// The positions that put the elements in order along `dim`.
Tensor argsort(const Tensor& input, int64_t dim = -1, bool descending = false);
/// The `k` largest or smallest elements, in order.
TensorPair topk(const Tensor& input, Size k, int64_t dim = -1, bool largest = true);
/// The `k`th smallest element, counting from 1.
TensorPair kthvalue(const Tensor& input, Size k, int64_t dim = -1, bool keepdim = false);
/// The lower of the middle elements, or NaN if there is one.
TensorPair median(const Tensor& input, int64_t dim, bool keepdim = false);
Tensor median(const Tensor& input);
/// As `median`, but leaves NaN out.
TensorPair nanmedian(const Tensor& input, int64_t dim, bool keepdim = false);
Tensor nanmedian(const Tensor& input);
/// The values below which the fractions `q` of the elements lie; a vector `q` gives a leading dimension. Between two
/// elements, `interpolation` is "linear", "lower", "higher", "nearest" or "midpoint". NaN wins.
Tensor quantile(const Tensor& input, const Tensor& q, std::optional<int64_t> dim = {}, bool keepdim = false,
                std::string_view interpolation = "linear");
/// As `quantile`, but leaves NaN out.
Tensor nanquantile(const Tensor& input, const Tensor& q, std::optional<int64_t> dim = {}, bool keepdim = false,
                   std::string_view interpolation = "linear");
/// The smallest of the most frequent values, and its last position.
TensorPair mode(const Tensor& input, int64_t dim = -1, bool keepdim = false);

/// For each of `input`, how many of `sorted_sequence` are below it, or not above it if `right`. The sequence is one
/// vector for all, or has the dimensions of `input` but for the last.
Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& input, bool right = false);
/// Whether each of `elements` is among `test_elements`.
Tensor isin(const Tensor& elements, const Tensor& test_elements);
/// The counts in `bins` equal parts of [min, max]; of the range of the elements if those are equal.
Tensor histc(const Tensor& input, Size bins = 100, double min = 0, double max = 0);
/// How often each of 0, 1, 2... occurs in a vector, or the sum of its `weights`. Reads the largest element.
Tensor bincount(const Tensor& input, const std::optional<Tensor>& weights = {}, int64_t minlength = 0);

}  // namespace plait
