#pragma once

#include "plait/ops/arguments.h"

// Pooling of `input` [batch, channels, positions...], whose batch dimension may be left out. A setting is one integer,
// or one for each dimension of the positions. An empty `stride` is `kernel_size`. `ceil_mode` adds a last window that
// reaches past the padding.

namespace plait {

/// The size of each pooled dimension, or one for all. A missing size keeps the input's.
using PooledSize = std::vector<std::optional<Size>>;

// The first of a window's maxima takes the whole derivative, and NaN wins.
Tensor max_pool1d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride = {},
                  const IntOrInts& padding = 0, const IntOrInts& dilation = 1, bool ceil_mode = false);
Tensor max_pool2d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride = {},
                  const IntOrInts& padding = 0, const IntOrInts& dilation = 1, bool ceil_mode = false);
Tensor max_pool3d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride = {},
                  const IntOrInts& padding = 0, const IntOrInts& dilation = 1, bool ceil_mode = false);
// With the positions of the maxima, in the flattened positions of their channel.
TensorPair max_pool1d_with_indices(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride = {},
                                   const IntOrInts& padding = 0, const IntOrInts& dilation = 1, bool ceil_mode = false);
TensorPair max_pool2d_with_indices(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride = {},
                                   const IntOrInts& padding = 0, const IntOrInts& dilation = 1, bool ceil_mode = false);
TensorPair max_pool3d_with_indices(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride = {},
                                   const IntOrInts& padding = 0, const IntOrInts& dilation = 1, bool ceil_mode = false);
// Zeros of the size before pooling, or of `output_size`, with `input` at those `indices`.
Tensor max_unpool1d(const Tensor& input, const Tensor& indices, const IntOrInts& kernel_size,
                    const IntOrInts& stride = {}, const IntOrInts& padding = 0,
                    const std::optional<Shape>& output_size = {});
Tensor max_unpool2d(const Tensor& input, const Tensor& indices, const IntOrInts& kernel_size,
                    const IntOrInts& stride = {}, const IntOrInts& padding = 0,
                    const std::optional<Shape>& output_size = {});
Tensor max_unpool3d(const Tensor& input, const Tensor& indices, const IntOrInts& kernel_size,
                    const IntOrInts& stride = {}, const IntOrInts& padding = 0,
                    const std::optional<Shape>& output_size = {});

// Each window's sum, divided by `divisor_override` or by its count of elements.
Tensor avg_pool1d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride = {},
                  const IntOrInts& padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = {});
Tensor avg_pool2d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride = {},
                  const IntOrInts& padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = {});
Tensor avg_pool3d(const Tensor& input, const IntOrInts& kernel_size, const IntOrInts& stride = {},
                  const IntOrInts& padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = {});

// Window i of m, along n positions, runs from floor(i n / m) to below ceil((i + 1) n / m).
Tensor adaptive_avg_pool1d(const Tensor& input, const PooledSize& output_size);
Tensor adaptive_avg_pool2d(const Tensor& input, const PooledSize& output_size);
Tensor adaptive_avg_pool3d(const Tensor& input, const PooledSize& output_size);
Tensor adaptive_max_pool1d(const Tensor& input, const PooledSize& output_size);
Tensor adaptive_max_pool2d(const Tensor& input, const PooledSize& output_size);
Tensor adaptive_max_pool3d(const Tensor& input, const PooledSize& output_size);
TensorPair adaptive_max_pool1d_with_indices(const Tensor& input, const PooledSize& output_size);
TensorPair adaptive_max_pool2d_with_indices(const Tensor& input, const PooledSize& output_size);
TensorPair adaptive_max_pool3d_with_indices(const Tensor& input, const PooledSize& output_size);

}  // namespace plait
