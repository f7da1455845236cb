#pragma once

#include "plait/ops/arguments.h"

// Reductions remove `dim`, or leave it with size 1 under `keepdim`. The input is converted to `dtype` first; without
// one, sums and products of integers and bool are int64.

namespace plait {

Tensor sum(const Tensor& input, const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// Counts NaN as 0.
Tensor nansum(const Tensor& input, const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// Sums over the dimensions along which `size` broadcasts to the shape of `input`.
Tensor sum_to_size(const Tensor& input, const Shape& size);
/// Its derivatives are exact at zeros.
Tensor prod(const Tensor& input, const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// log(sum(exp(input))), without overflow. A row that is all -inf has gradient 0.
Tensor logsumexp(const Tensor& input, const Dims& dim, bool keepdim = false);
/// The sum of a matrix's diagonal.
Tensor trace(const Tensor& input);

Tensor any(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
Tensor all(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
Tensor count_nonzero(const Tensor& input, const Dims& dim = {});

// Extremes. NaN wins.
/// Ties share the derivative evenly.
Tensor amax(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
Tensor amin(const Tensor& input, const Dims& dim = {}, bool keepdim = false);
/// The first position of the maximum; in the flattened input without `dim`.
Tensor argmax(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);
Tensor max(const Tensor& input);
Tensor min(const Tensor& input);
/// The values and their first positions, which take the whole derivative.
TensorPair max(const Tensor& input, int64_t dim, bool keepdim = false);
TensorPair min(const Tensor& input, int64_t dim, bool keepdim = false);

// Statistics, of floating or complex tensors.
Tensor mean(const Tensor& input, const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// Leaves NaN out.
Tensor nanmean(const Tensor& input, const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// The sum of squared deviations, divided by the count less `correction`.
Tensor var(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false);
/// The root of `var`, with derivative 0 where that is 0.
Tensor std(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false);
TensorPair var_mean(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false);
TensorPair std_mean(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false);

// Running reductions keep the shape.
Tensor cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
Tensor cumprod(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
/// log(cumsum(exp(input))), without overflow.
Tensor logcumsumexp(const Tensor& input, int64_t dim);
/// The running extremes and their last positions.
TensorPair cummax(const Tensor& input, int64_t dim);
TensorPair cummin(const Tensor& input, int64_t dim);
/// The differences of neighbours, taken `n` times.
Tensor diff(const Tensor& input, int64_t n = 1, int64_t dim = -1, const std::optional<Tensor>& prepend = {},
            const std::optional<Tensor>& append = {});

}  // namespace plait
