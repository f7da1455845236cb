#pragma once

#include "plait/ops/arguments.h"

// Normalizations: (input - mean) / sqrt(variance + eps) * weight + bias, over different sets of elements.
// A half-precision input may have float32 parameters.

namespace plait {

using OptionalTensor = std::optional<Tensor>;

/// A normalized tensor with the mean and the inverse standard deviation that were used. As in PyTorch, only those of
/// `native_group_norm` have derivatives.
using Normalized = std::tuple<Tensor, Tensor, Tensor>;

/// Over the last dimensions, whose sizes are `normalized_shape`, as are those of `weight` and `bias`.
Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const OptionalTensor& weight = {},
                  const OptionalTensor& bias = {}, double eps = 1e-5);
/// `layer_norm`, with its mean and inverse standard deviation.
Normalized native_layer_norm(const Tensor& input, const Shape& normalized_shape, const OptionalTensor& weight,
                             const OptionalTensor& bias, double eps);
/// `layer_norm` about 0 instead of the mean. `eps` defaults to the precision of the arithmetic.
Tensor rms_norm(const Tensor& input, const Shape& normalized_shape, const OptionalTensor& weight = {},
                std::optional<double> eps = {});

// These take `input` [batch, channels, ...], with parameters and running statistics [channels].

/// Over each of an example's `num_groups` groups of channels.
Tensor group_norm(const Tensor& input, int64_t num_groups, const OptionalTensor& weight = {},
                  const OptionalTensor& bias = {}, double eps = 1e-5);
/// `group_norm`, with its mean and inverse standard deviation.
Normalized native_group_norm(const Tensor& input, int64_t num_groups, const OptionalTensor& weight,
                             const OptionalTensor& bias, double eps);

/// Over each channel of the whole batch when `training`, and otherwise by the running statistics.
/// Training moves those, in place, by `momentum` toward the batch's mean and unbiased variance.
Tensor batch_norm(const Tensor& input, const OptionalTensor& running_mean, const OptionalTensor& running_var,
                  const OptionalTensor& weight = {}, const OptionalTensor& bias = {}, bool training = false,
                  double momentum = 0.1, double eps = 1e-5);
/// `batch_norm`, with its mean and inverse standard deviation. Those are empty unless `training`.
Normalized native_batch_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                             const OptionalTensor& running_mean, const OptionalTensor& running_var, bool training,
                             double momentum, double eps);
/// The results of `native_batch_norm` and then the new running mean and variance. It writes nothing.
std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> batch_norm_functional(
    const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias, const Tensor& running_mean,
    const Tensor& running_var, bool training, double momentum, double eps);

/// As `batch_norm`, but over each channel of each example. The running statistics follow the examples' average.
Tensor instance_norm(const Tensor& input, const OptionalTensor& running_mean = {},
                     const OptionalTensor& running_var = {}, const OptionalTensor& weight = {},
                     const OptionalTensor& bias = {}, bool use_input_stats = true, double momentum = 0.1,
                     double eps = 1e-5);

}  // namespace plait
