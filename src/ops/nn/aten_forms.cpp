// The activations, losses and distances as ATen spells them, and their backward operators.

#include <array>

#include "ops/define.h"
#include "ops/nn/support.h"
#include "plait/ops/arithmetic.h"
#include "plait/ops/creation.h"
#include "plait/ops/nn/activations.h"
#include "plait/ops/nn/losses.h"
#include "plait/ops/norms.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using ir::Value;
using nn::backward_of;
using Weight = const std::optional<Tensor>&;

template <auto distribution>
Tensor along_dim(const Tensor& input, int64_t dim, bool half_to_float) {
  return distribution(input, dim, half_to_float ? std::optional(float32) : std::nullopt);
}

Tensor safe_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return operation("_safe_softmax", [&] {
    const Tensor logits = to(input, dtype.value_or(input.dtype()));
    require_floating(logits);
    const nn::Softmax softmax(at_least_vector(widened(logits)), wrap_dim(dim, input.dim()), nn::Softmax::Masked::zeros);
    return ir::convert(ir::reshape(softmax.probabilities(), input.shape()), logits.dtype());
  });
}

// These get the forward's result instead of its input, so they state the derivative in terms of that.

Tensor from_result(const Tensor& grad_output, const Tensor& result, DType dtype,
                   const std::function<Value(const Value& g, const Value& y)>& formula) {
  return operation("backward", [&] {
    require_inexact(result, "output");
    const DType common = result_type({grad_output, result});
    const Shape shape = broadcast_shapes(grad_output.shape(), result.shape());
    const auto operand = [&](const Tensor& x) { return at_least_vector(ir::broadcast_to(widened(x, common), shape)); };
    return ir::convert(ir::reshape(formula(operand(grad_output), operand(result)), shape), dtype);
  });
}

Tensor sigmoid_backward(const Tensor& grad_output, const Tensor& output) {
  return from_result(grad_output, output, result_type({grad_output, output}),
                     [](const Value& g, const Value& y) { return g * ir::conj(y * (1 - y)); });
}

Tensor tanh_backward(const Tensor& grad_output, const Tensor& output) {
  return from_result(grad_output, output, result_type({grad_output, output}),
                     [](const Value& g, const Value& y) { return g * ir::conj(1 - y * y); });
}

Value total_along(const Value& x, int64_t dim) {
  const int64_t axis = wrap_dim(dim, x.rank());
  return spread(ir::sum(x, {axis}), x.shape(), {axis});
}

Tensor softmax_backward(const Tensor& grad_output, const Tensor& output, int64_t dim, DType input_dtype) {
  return from_result(grad_output, output, input_dtype,
                     [&](const Value& g, const Value& y) { return y * (g - total_along(g * y, dim)); });
}

Tensor log_softmax_backward(const Tensor& grad_output, const Tensor& output, int64_t dim, DType input_dtype) {
  return from_result(grad_output, output, input_dtype,
                     [&](const Value& g, const Value& y) { return g - ir::exp(y) * total_along(g, dim); });
}

Tensor elu_backward(const Tensor& grad_output, double alpha, double scale, double input_scale, bool is_result,
                    const Tensor& self_or_result) {
  if (!is_result) return backward_of<&elu>(grad_output, self_or_result, alpha, scale, input_scale);
  require<ValueError>(alpha >= 0, "with alpha {}, the result does not tell the sign of the input", alpha);
  return from_result(grad_output, self_or_result, grad_output.dtype(), [&](const Value& g, const Value& y) {
    return g * ir::select(y > 0, scale, (y + alpha * scale) * input_scale);
  });
}

Tensor leaky_relu_backward(const Tensor& grad_output, const Tensor& input, double negative_slope, bool self_is_result) {
  require<ValueError>(!self_is_result || negative_slope >= 0,
                      "with slope {}, the result does not tell the sign of the input", negative_slope);
  return backward_of<&leaky_relu>(grad_output, input, negative_slope);
}

// Losses.

std::string_view reduction_of(int64_t code) {
  constexpr std::array<std::string_view, 3> kNames{"none", "mean", "sum"};
  require<ValueError>(code >= 0 && code < std::ssize(kNames), "expected reduction to be 0, 1 or 2, but got {}", code);
  return kNames[code];
}

Tensor squared_error(const Tensor& input, const Tensor& target, int64_t reduction) {
  return mse_loss(input, target, reduction_of(reduction));
}

Tensor smooth_l1(const Tensor& input, const Tensor& target, int64_t reduction, double beta) {
  return smooth_l1_loss(input, target, reduction_of(reduction), beta);
}

Tensor huber(const Tensor& input, const Tensor& target, int64_t reduction, double delta) {
  return huber_loss(input, target, reduction_of(reduction), delta);
}

Tensor soft_margin(const Tensor& input, const Tensor& target, int64_t reduction) {
  return soft_margin_loss(input, target, reduction_of(reduction));
}

Tensor binary(const Tensor& input, const Tensor& target, Weight weight, int64_t reduction) {
  return binary_cross_entropy(input, target, weight, reduction_of(reduction));
}

Tensor binary_with_logits(const Tensor& input, const Tensor& target, Weight weight, Weight pos_weight,
                          int64_t reduction) {
  return binary_cross_entropy_with_logits(input, target, weight, reduction_of(reduction), pos_weight);
}

/// The loss and the targets' total weight, which is 0 for a batch that is not reduced.
TensorPair nll_loss_forward(const Tensor& input, const Tensor& target, Weight weight, int64_t reduction,
                            int64_t ignore_index) {
  const Tensor loss = nll_loss(input, target, weight, ignore_index, reduction_of(reduction));
  if (loss.dim() > 0) return {loss, new_zeros(input, {})};
  const Tensor minus_ones = expand(new_full(input, {}, -1), input.shape());
  return {loss, detach(nll_loss(minus_ones, target, weight, ignore_index, "sum"))};
}

Tensor nll_loss_backward(const Tensor& grad_output, const Tensor& input, const Tensor& target, Weight weight,
                         int64_t reduction, int64_t ignore_index, const Tensor& total_weight) {
  return nn::pull_back(grad_output, input, [&](const Tensor& x) {
    if (reduction_of(reduction) != "mean") return nll_loss(x, target, weight, ignore_index, reduction_of(reduction));
    return nll_loss(x, target, weight, ignore_index, "sum") / reshape(total_weight, {});
  });
}

/// The cotangent keeps the dimensions that `x1` was broadcast to.
Tensor cdist_backward(const Tensor& grad_output, const Tensor& x1, const Tensor& x2, double p,
                      const Tensor& distances) {
  require_min_rank(distances, "cdist", 2);
  Shape shape = distances.shape();
  shape.back() = x1.size(-1);
  return nn::pull_back(grad_output, expand(x1, shape),
                       [&](const Tensor& x) { return cdist(x, x2, p, "donot_use_mm_for_euclid_dist"); });
}

const registry::Family kAtenForms(
    nn::kAtenFamily,
    {
        {"aten.elu(input, alpha=1.0, scale=1.0, input_scale=1.0)", &elu, kInPlace},
        {"aten._softmax(input, dim, half_to_float)", &along_dim<&softmax>},
        {"aten._log_softmax(input, dim, half_to_float)", &along_dim<&log_softmax>},
        {"aten._safe_softmax(input, dim, dtype=None)", &safe_softmax},
        {"aten.log_sigmoid(input)", &logsigmoid},
        {"aten.mse_loss(input, target, reduction=1)", &squared_error},
        {"aten.smooth_l1_loss(input, target, reduction=1, beta=1.0)", &smooth_l1},
        {"aten.huber_loss(input, target, reduction=1, delta=1.0)", &huber},
        {"aten.soft_margin_loss(input, target, reduction=1)", &soft_margin},
        {"aten.binary_cross_entropy(input, target, weight=None, reduction=1)", &binary},
        {"aten.binary_cross_entropy_with_logits(input, target, weight=None, pos_weight=None, reduction=1)",
         &binary_with_logits},
        {"aten.nll_loss_forward|aten.nll_loss2d_forward(input, target, weight, reduction, ignore_index)",
         &nll_loss_forward},

        {"aten.threshold_backward(grad_output, input, threshold)",
         [](const Tensor& grad_output, const Tensor& input, Scalar limit) {
           return backward_of<&threshold>(grad_output, input, limit, 0);
         }},
        {"aten.hardtanh_backward(grad_output, input, min_val, max_val)", &backward_of<&hardtanh, Scalar, Scalar>},
        {"aten.leaky_relu_backward(grad_output, input, negative_slope, self_is_result)", &leaky_relu_backward},
        {"aten.hardsigmoid_backward(grad_output, input)", &backward_of<&hardsigmoid>},
        {"aten.hardswish_backward(grad_output, input)", &backward_of<&hardswish>},
        {"aten.hardshrink_backward(grad_out, input, lambd)", &backward_of<&hardshrink, double>},
        {"aten.softshrink_backward(grad_output, input, lambd)", &backward_of<&softshrink, double>},
        {"aten.elu_backward(grad_output, alpha, scale, input_scale, is_result, self_or_result)", &elu_backward},
        {"aten.gelu_backward(grad_output, input, *, approximate='none')", &backward_of<&gelu, std::string_view>},
        {"aten.silu_backward(grad_output, input)", &backward_of<&silu>},
        {"aten.mish_backward(grad_output, input)", &backward_of<&mish>},
        {"aten.glu_backward(grad_output, input, dim)", &backward_of<&glu, int64_t>},
        {"aten.softplus_backward(grad_output, input, beta, threshold)", &backward_of<&softplus, double, double>},
        {"aten.log_sigmoid_backward(grad_output, input, buffer)",
         [](const Tensor& grad_output, const Tensor& input, const Tensor& /*buffer*/) {
           return backward_of<&logsigmoid>(grad_output, input);
         }},
        {"aten.sigmoid_backward(grad_output, output)", &sigmoid_backward},
        {"aten.tanh_backward(grad_output, output)", &tanh_backward},
        {"aten._softmax_backward_data(grad_output, output, dim, input_dtype)", &softmax_backward},
        {"aten._log_softmax_backward_data(grad_output, output, dim, input_dtype)", &log_softmax_backward},
        {"aten.mse_loss_backward(grad_output, input, target, reduction)",
         &backward_of<&squared_error, const Tensor&, int64_t>},
        {"aten.smooth_l1_loss_backward(grad_output, input, target, reduction, beta)",
         &backward_of<&smooth_l1, const Tensor&, int64_t, double>},
        {"aten.huber_loss_backward(grad_output, input, target, reduction, delta)",
         &backward_of<&huber, const Tensor&, int64_t, double>},
        {"aten.soft_margin_loss_backward(grad_output, input, target, reduction)",
         &backward_of<&soft_margin, const Tensor&, int64_t>},
        {"aten.binary_cross_entropy_backward(grad_output, input, target, weight=None, reduction=1)",
         &backward_of<&binary, const Tensor&, Weight, int64_t>},
        {"aten.nll_loss_backward|aten.nll_loss2d_backward"
         "(grad_output, input, target, weight, reduction, ignore_index, total_weight)",
         &nll_loss_backward},
        {"aten._cdist_backward(grad_output, x1, x2, p, cdist)", &cdist_backward},
    });

}  // namespace
}  // namespace plait
