#pragma once

#include "plait/ops/arguments.h"

// Order statistics. Sorting is always stable, and NaN is the largest value. A pair holds values and their positions.

namespace plait {

TensorPair sort(const Tensor& input, int64_t dim = -1, bool descending = false);
Tensor argsort(const Tensor& input, int64_t dim = -1, bool descending = false);
/// The `k` largest or smallest elements, in order.
TensorPair topk(const Tensor& input, Size k, int64_t dim = -1, bool largest = true);
/// The `k`th smallest element, counting from 1.
TensorPair kthvalue(const Tensor& input, Size k, int64_t dim = -1, bool keepdim = false);
/// The lower of the middle elements, or NaN if there is one.
TensorPair median(const Tensor& input, int64_t dim, bool keepdim = false);
Tensor median(const Tensor& input);
/// Leaves NaN out.
TensorPair nanmedian(const Tensor& input, int64_t dim, bool keepdim = false);
Tensor nanmedian(const Tensor& input);
/// The smallest of the most frequent values, and its last position.
TensorPair mode(const Tensor& input, int64_t dim = -1, bool keepdim = false);

/// For each of `input`, how many of `sorted_sequence` are below it, or not above it if `right`. The sequence is one
/// vector for all, or has the dimensions of `input` but for the last.
Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& input, bool right = false);
/// How often each of 0, 1, 2... occurs in a vector, or the sum of its `weights`. Reads the largest element.
Tensor bincount(const Tensor& input, const std::optional<Tensor>& weights = {}, int64_t minlength = 0);

}  // namespace plait
