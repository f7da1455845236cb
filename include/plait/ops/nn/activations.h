#pragma once

#include <string_view>

#include "plait/ops/arguments.h"

// Activation functions, of floating tensors unless stated. At a kink the derivative is PyTorch's.

namespace plait {

// Piecewise linear. Those that only choose between values take integers too.
/// max(input, 0).
Tensor relu(const Tensor& input);
/// `input` clamped to [0, 6].
Tensor relu6(const Tensor& input);
/// `input` clamped, with derivative 0 at the bounds.
Tensor hardtanh(const Tensor& input, Scalar min_val = -1, Scalar max_val = 1);
/// `input` where it exceeds `threshold`, and `value` elsewhere.
Tensor threshold(const Tensor& input, Scalar threshold, Scalar value);
/// `input` above 0, and negative_slope * input below.
Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01);
/// `leaky_relu` with slopes drawn from [lower, upper) while `training`, and with their mean otherwise.
Tensor rrelu(const Tensor& input, double lower = 1.0 / 8, double upper = 1.0 / 3, bool training = false);
/// `leaky_relu` with a learned slope: one in all, or one for each entry of dimension 1.
Tensor prelu(const Tensor& input, const Tensor& weight);
/// relu6(input + 3) / 6.
Tensor hardsigmoid(const Tensor& input);
/// 0 within `lambd` of 0, and `input` elsewhere.
Tensor hardshrink(const Tensor& input, double lambd = 0.5);
/// Moves `input` toward 0 by at most `lambd`.
Tensor softshrink(const Tensor& input, double lambd = 0.5);

// Exponential below 0, linear above.
/// scale * alpha * expm1(input_scale * input) below 0, and scale * input above.
Tensor elu(const Tensor& input, double alpha = 1, double scale = 1, double input_scale = 1);
/// alpha * expm1(input / alpha) below 0.
Tensor celu(const Tensor& input, double alpha = 1);
/// `elu` with the constants that keep a standard normal input's mean and variance.
Tensor selu(const Tensor& input);

// Gates.
/// `input` times the standard normal distribution function, exact for "none" or approximated by "tanh".
Tensor gelu(const Tensor& input, std::string_view approximate = "none");
/// input * sigmoid(input).
Tensor silu(const Tensor& input);
/// input * tanh(softplus(input)).
Tensor mish(const Tensor& input);
/// input * hardsigmoid(input).
Tensor hardswish(const Tensor& input);
/// The first half along `dim`, times the sigmoid of the second.
Tensor glu(const Tensor& input, int64_t dim = -1);

/// log(1 + exp(beta * input)) / beta, and `input` where beta * input exceeds `threshold`.
Tensor softplus(const Tensor& input, double beta = 1, double threshold = 20);
/// log(sigmoid(input)), without overflow.
Tensor logsigmoid(const Tensor& input);
/// input / (1 + |input|).
Tensor softsign(const Tensor& input);
/// input - tanh(input).
Tensor tanhshrink(const Tensor& input);

// Distributions along `dim`. The input is converted to `dtype` first.
/// exp(input), divided by its sum along `dim`.
Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
/// The softmax of -input.
Tensor softmin(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
/// log(softmax(input)), without overflow.
Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

}  // namespace plait
