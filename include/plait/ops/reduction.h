#pragma once

#include "plait/ops/arguments.h"

// Reductions remove `dim`, or leave it with size 1 under `keepdim`. The input is converted to `dtype` first; without
// one, sums and products of integers and bool are int64.

namespace plait {

/// The sum of the elements.
Tensor sum(const Tensor& input, const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// As `sum`, but counts NaN as 0.
Tensor nansum(const Tensor& input, const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// Sums over the dimensions along which `size` broadcasts to the shape of `input`.
Tensor sum_to_size(const Tensor& input, const Shape& size);
/// The product of the elements. Its derivatives are exact at zeros.
Tensor prod(const Tensor& input, const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// log(sum(exp(input))), without overflow. A row that is all -inf has gradient 0.
Tensor logsumexp(const Tensor& input, const Dims& dim, bool keepdim = false);
/// The sum of a matrix's diagonal.
Tensor trace(const Tensor& input);

/// Whether any element is not zero.
Tensor any(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
/// Whether no element is zero.
Tensor all(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
/// How many elements are not zero.
Tensor count_nonzero(const Tensor& input, const Dims& dim = {});

// Extremes. NaN wins.
/// The largest element. Ties share the derivative evenly.
Tensor amax(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
/// The smallest element. Ties share the derivative evenly.
Tensor amin(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
/// The first position of the maximum; in the flattened input without `dim`.
Tensor argmax(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);
/// The first position of the minimum; in the flattened input without `dim`.
Tensor argmin(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);
/// The largest of all elements.
Tensor max(const Tensor& input);
/// The smallest of all elements.
Tensor min(const Tensor& input);
/// Along `dim`, the largest values and their first positions, which take the whole derivative.
TensorPair max(const Tensor& input, int64_t dim, bool keepdim = false);
/// Along `dim`, the smallest values and their first positions, which take the whole derivative.
TensorPair min(const Tensor& input, int64_t dim, bool keepdim = false);

// Statistics, of floating or complex tensors.
/// The average of the elements.
Tensor mean(const Tensor& input, const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// As `mean`, but leaves NaN out.
Tensor nanmean(const Tensor& input, const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// The sum of squared deviations, divided by the count less `correction`.
Tensor var(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false);
/// The root of `var`, with derivative 0 where that is 0.
Tensor std(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false);
/// `var` and `mean`.
TensorPair var_mean(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false);
/// `std` and `mean`.
TensorPair std_mean(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false);

// Running reductions keep the shape.
/// The running sum along `dim`.
Tensor cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
/// The running product along `dim`.
Tensor cumprod(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
/// log(cumsum(exp(input))), without overflow.
Tensor logcumsumexp(const Tensor& input, int64_t dim);
/// The running maxima and their last positions.
TensorPair cummax(const Tensor& input, int64_t dim);
/// The running minima and their last positions.
TensorPair cummin(const Tensor& input, int64_t dim);
/// The differences of neighbours, taken `n` times.
Tensor diff(const Tensor& input, int64_t n = 1, int64_t dim = -1, const std::optional<Tensor>& prepend = {},
            const std::optional<Tensor>& append = {});

}  // namespace plait
