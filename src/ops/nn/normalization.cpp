#include "plait/ops/nn/normalization.h"

#include <limits>

#include "ops/define.h"
#include "ops/nn/support.h"
#include "ops/pure.h"
#include "plait/ops/creation.h"
#include "tensor/views.h"
#include "transforms/custom_call.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;

Value inverse_deviation(const Value& variance, double eps) { return 1 / ir::sqrt(variance + eps); }

/// `x` with mean 0 and variance 1 over some axes. The statistics lack those axes.
struct Standardized {
  Value values;
  Value mean;
  Value variance;
};

/// Differentiating the formula itself would chain its reductions. The rule here has two that can share one pass, and
/// keeps only the result.
Standardized standardize(const Value& x, const Ints& axes, double eps) {
  const auto body = [=](const Values& in) {
    const Shape& shape = in[0].shape();
    const Value mean = mean_over(in[0], axes);
    const Value centred = in[0] - spread(mean, shape, axes);
    const Value variance = mean_over(centred * centred, axes);
    return Values{centred * spread(inverse_deviation(variance, eps), shape, axes), mean, variance};
  };
  const auto jvp = [=](const Values&, const Values& out, const Values& d) {
    const auto each = [&](const Value& statistic) { return spread(statistic, out[0].shape(), axes); };
    const Value &y = out[0], &dx = d[0];
    const Value scale = inverse_deviation(out[2], eps);
    const Value shift = mean_over(dx, axes);
    const Value stretch = mean_over(y * dx, axes);
    return Values{(dx - each(shift) - y * each(stretch)) * each(scale), shift, stretch * (2 / scale)};
  };
  const Values out = ir::custom_call(body, {x}, {.name = "standardize", .jvp = jvp});
  return {out[0], out[1], out[2]};
}

/// An input, and the axes that its parameters and running statistics run along.
class Features {
 public:
  Features(const Tensor& input, Ints axes)
      : dtype_(input.dtype()), statistics_dtype_(dtype_), shape_(input.shape()), axes_(std::move(axes)) {}

  /// The checked and widened parameter.
  Value parameter(const Tensor& tensor, std::string_view name) {
    nn::require_shape(tensor, name, pick(shape_, axes_));
    require<TypeError>(tensor.dtype() == dtype_ || tensor.dtype() == compute_dtype(dtype_),
                       "expected {} to be {} as input is, but got {}", name, dtype_, tensor.dtype());
    statistics_dtype_ = promote_types(statistics_dtype_, tensor.dtype());
    return widened(tensor);
  }

  Value for_each_element(const Value& parameter) const { return ir::broadcast(parameter, shape_, axes_); }

  /// The result: `y` scaled, shifted and rounded.
  Tensor affine(Value y, const OptionalTensor& weight, const OptionalTensor& bias) {
    if (weight) y = y * for_each_element(parameter(*weight, "weight"));
    if (bias) y = y + for_each_element(parameter(*bias, "bias"));
    return tensor_of(ir::convert(y, dtype_));
  }

  Normalized with_statistics(const Tensor& result, const Value& mean, const Value& variance, double eps) const {
    const auto saved = [&](const Value& x) { return tensor_of(ir::convert(x, statistics_dtype_)); };
    return {result, saved(mean), saved(inverse_deviation(variance, eps))};
  }

 private:
  DType dtype_;
  DType statistics_dtype_;
  Shape shape_;
  Ints axes_;
};

Ints normalized_axes(const Tensor& input, const Shape& normalized_shape) {
  const int64_t first = input.dim() - std::ssize(normalized_shape);
  require<ShapeError>(!normalized_shape.empty(), "expected normalized_shape to hold at least one size");
  require<ShapeError>(first >= 0 && pick(input.shape(), range(first, input.dim())) == normalized_shape,
                      "expected the shape of input to end in normalized_shape {}, but got {}", normalized_shape,
                      input.shape());
  return range(first, input.dim());
}

Features channels_of(const Tensor& input) {
  require_floating(input);
  require_min_rank(input, "input", 2);
  return {input, {1}};
}

Size channels_per_group(const Tensor& input, int64_t num_groups) {
  require<ValueError>(num_groups > 0 && input.size(1) % num_groups == 0, "cannot split {} channels into {} groups",
                      input.size(1), num_groups);
  return input.size(1) / num_groups;
}

/// The mean and variance that a layer keeps for evaluation.
class RunningStatistics {
 public:
  RunningStatistics(Features& channels, const OptionalTensor& mean, const OptionalTensor& variance)
      : channels_(channels), mean_(mean), variance_(variance) {
    require<ValueError>(mean.has_value() == variance.has_value(),
                        "expected both running_mean and running_var, or neither");
  }

  Value standardize(const Value& x, double eps) const {
    require<ValueError>(mean_.has_value(), "running_mean and running_var are needed outside training");
    const Value scale = inverse_deviation(channels_.parameter(*variance_, "running_var"), eps);
    return (x - channels_.for_each_element(channels_.parameter(*mean_, "running_mean"))) *
           channels_.for_each_element(scale);
  }

  /// Moves toward the statistics of `batch`, each taken over `count` elements, averaged over any leading axis.
  void update(const Standardized& batch, Size count, double momentum) const {
    if (!mean_) return;
    const Value has_elements = ir::size_value(numel(batch.values.shape())) > 0;
    const auto move = [&](const Tensor& running, std::string_view name, const Value& statistic) {
      const Value old = channels_.parameter(running, name);
      if (momentum == 0) return;  // So examples may share statistics that are frozen.
      const Value moved = old * (1 - momentum) + mean_over(statistic, range(statistic.rank() - 1)) * momentum;
      view::write(running, ir::convert(ir::select(has_elements, moved, old), running.dtype()));
    };
    const Value n = ir::size_value(count, batch.variance.dtype());
    move(*mean_, "running_mean", ir::detach(batch.mean));
    move(*variance_, "running_var", ir::detach(batch.variance) * (n / (n - 1)));
  }

 private:
  Features& channels_;
  const OptionalTensor& mean_;
  const OptionalTensor& variance_;
};

void require_several_values(const Tensor& input, const Ints& axes) {
  require<ValueError>(numel(pick(input.shape(), axes)) != 1,
                      "statistics need more than one value per channel, but input has shape {}", input.shape());
}

}  // namespace

Normalized native_layer_norm(const Tensor& input, const Shape& normalized_shape, const OptionalTensor& weight,
                             const OptionalTensor& bias, double eps) {
  return operation("native_layer_norm", [&] {
    require_floating(input);
    const Ints axes = normalized_axes(input, normalized_shape);
    Features features(input, axes);
    const auto [y, mean, variance] = standardize(widened(input), axes, eps);
    const Tensor result = features.affine(y, weight, bias);
    return features.with_statistics(result, keep_dims(ir::detach(mean), axes), keep_dims(ir::detach(variance), axes),
                                    eps);
  });
}

Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const OptionalTensor& weight,
                  const OptionalTensor& bias, double eps) {
  if (!is_recording()) return eagerly("layer_norm", &layer_norm, input, normalized_shape, weight, bias, eps);
  return operation("layer_norm",
                   [&] { return std::get<0>(native_layer_norm(input, normalized_shape, weight, bias, eps)); });
}

Tensor rms_norm(const Tensor& input, const Shape& normalized_shape, const OptionalTensor& weight,
                std::optional<double> eps) {
  if (!is_recording()) return eagerly("rms_norm", &rms_norm, input, normalized_shape, weight, eps);
  return operation("rms_norm", [&] {
    require_inexact(input);
    const Ints axes = normalized_axes(input, normalized_shape);
    const Value x = widened(input);
    const double precision = real_dtype(x.dtype()) == float64 ? std::numeric_limits<double>::epsilon()
                                                              : std::numeric_limits<float>::epsilon();
    const Value scale = inverse_deviation(mean_over(x * x, axes), eps.value_or(precision));
    return Features(input, axes).affine(x * spread(scale, x.shape(), axes), weight, {});
  });
}

Normalized native_group_norm(const Tensor& input, int64_t num_groups, const OptionalTensor& weight,
                             const OptionalTensor& bias, double eps) {
  return operation("native_group_norm", [&] {
    Features channels = channels_of(input);
    const Shape grouped =
        join({input.size(0), num_groups, channels_per_group(input, num_groups)}, omit(input.shape(), {0, 1}));
    const auto [y, mean, variance] = standardize(ir::reshape(widened(input), grouped), range(2, input.dim() + 1), eps);
    const Tensor result = channels.affine(ir::reshape(y, input.shape()), weight, bias);
    return channels.with_statistics(result, mean, variance, eps);
  });
}

Tensor group_norm(const Tensor& input, int64_t num_groups, const OptionalTensor& weight, const OptionalTensor& bias,
                  double eps) {
  if (!is_recording()) return eagerly("group_norm", &group_norm, input, num_groups, weight, bias, eps);
  return operation("group_norm", [&] { return std::get<0>(native_group_norm(input, num_groups, weight, bias, eps)); });
}

Normalized native_batch_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                             const OptionalTensor& running_mean, const OptionalTensor& running_var, bool training,
                             double momentum, double eps) {
  return operation("native_batch_norm", [&] {
    Features channels = channels_of(input);
    const RunningStatistics running(channels, running_mean, running_var);
    const Value x = widened(input);
    if (!training) {
      const Tensor result = channels.affine(running.standardize(x, eps), weight, bias);
      const Value none = ir::full({0}, 0, x.dtype());
      return channels.with_statistics(result, none, none, eps);
    }
    const Ints axes = complement({1}, x.rank());
    const Standardized batch = standardize(x, axes, eps);
    const Tensor result = channels.affine(batch.values, weight, bias);
    running.update(batch, numel(pick(x.shape(), axes)), momentum);
    return channels.with_statistics(result, ir::detach(batch.mean), ir::detach(batch.variance), eps);
  });
}

Tensor batch_norm(const Tensor& input, const OptionalTensor& running_mean, const OptionalTensor& running_var,
                  const OptionalTensor& weight, const OptionalTensor& bias, bool training, double momentum,
                  double eps) {
  if (!is_recording())
    return eagerly("batch_norm", &batch_norm, input, running_mean, running_var, weight, bias, training, momentum, eps);
  return operation("batch_norm", [&] {
    require<ValueError>(training ? eps > 0 : eps >= 0, "expected eps to be positive, but got {}", eps);
    if (provably_equal(input.shape(), Shape{0})) return clone(input);  // PyTorch's empty tensor of any rank.
    require_min_rank(input, "input", 2);
    if (training) require_several_values(input, complement({1}, input.dim()));
    return std::get<0>(native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps));
  });
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> batch_norm_functional(
    const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias, const Tensor& running_mean,
    const Tensor& running_var, bool training, double momentum, double eps) {
  return operation("_native_batch_norm_legit_functional", [&] {
    const Tensor mean = clone(running_mean);
    const Tensor variance = clone(running_var);
    const Normalized results = native_batch_norm(input, weight, bias, mean, variance, training, momentum, eps);
    return std::tuple_cat(results, std::tuple(mean, variance));
  });
}

Tensor instance_norm(const Tensor& input, const OptionalTensor& running_mean, const OptionalTensor& running_var,
                     const OptionalTensor& weight, const OptionalTensor& bias, bool use_input_stats, double momentum,
                     double eps) {
  if (!is_recording())
    return eagerly("instance_norm", &instance_norm, input, running_mean, running_var, weight, bias, use_input_stats,
                   momentum, eps);
  return operation("instance_norm", [&] {
    Features channels = channels_of(input);
    const RunningStatistics running(channels, running_mean, running_var);
    const Value x = widened(input);
    if (!use_input_stats) return channels.affine(running.standardize(x, eps), weight, bias);
    const Ints axes = range(2, x.rank());
    require_several_values(input, axes);
    const Standardized instances = standardize(x, axes, eps);
    running.update(instances, numel(pick(x.shape(), axes)), momentum);
    return channels.affine(instances.values, weight, bias);
  });
}

namespace {

using Optional = const OptionalTensor&;

/// A weight that is left out still has a cotangent: that of ones.
Tensor or_ones(Optional weight, const Tensor& input, const Shape& shape) {
  return weight ? *weight : new_ones(input, shape);
}

/// The backward operators get the inverse deviation in place of eps. This takes its value from there, and its
/// derivatives from `x`.
Value restandardize(const Value& x, const Ints& axes, const Tensor& rstd) {
  const Value centred = x - spread(mean_over(x, axes), x.shape(), axes);
  const Value variance = mean_over(centred * centred, axes);
  const Value saved = ir::reshape(ir::detach(value_as(rstd, x.dtype())), variance.shape());
  return centred * spread(saved / ir::sqrt(1 + (variance - ir::detach(variance)) * (saved * saved)), x.shape(), axes);
}

Tensors layer_norm_backward(const Tensor& grad_out, const Tensor& input, const Shape& normalized_shape,
                            const Tensor& /*mean*/, const Tensor& rstd, Optional weight, Optional bias,
                            const std::vector<bool>& output_mask) {
  const Ints axes = normalized_axes(input, normalized_shape);
  return nn::pull_back(grad_out, {input, weight, bias}, output_mask, [&](const nn::OptionalTensors& in) {
    return Features(input, axes).affine(restandardize(widened(*in[0]), axes, rstd), in[1], in[2]);
  });
}

Tensors group_norm_backward(const Tensor& grad_out, const Tensor& input, const Tensor& /*mean*/, const Tensor& rstd,
                            Optional weight, Size batch, Size channels, Size positions, int64_t groups,
                            const std::vector<bool>& output_mask) {
  const Tensor scale = or_ones(weight, input, {channels});
  return nn::pull_back(grad_out, {input, scale, zeros_like(scale)}, output_mask, [&](const nn::OptionalTensors& in) {
    const Value grouped = ir::reshape(widened(*in[0]), {batch, groups, channels_per_group(input, groups) * positions});
    return channels_of(input).affine(ir::reshape(restandardize(grouped, {2}, rstd), input.shape()), in[1], in[2]);
  });
}

Tensors batch_norm_backward(const Tensor& grad_out, const Tensor& input, Optional weight, Optional running_mean,
                            Optional running_var, Optional /*save_mean*/, Optional /*save_invstd*/, bool train,
                            double eps, const std::vector<bool>& output_mask) {
  const Tensor scale = or_ones(weight, input, {input.size(1)});
  return nn::pull_back(grad_out, {input, scale, zeros_like(scale)}, output_mask, [&](const nn::OptionalTensors& in) {
    return std::get<0>(native_batch_norm(*in[0], in[1], in[2], train ? std::nullopt : running_mean,
                                         train ? std::nullopt : running_var, train, 0, eps));
  });
}

const registry::Family kNormalization(
    "Normalization",
    {
        {"layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)", &layer_norm},
        {"native_layer_norm(input, normalized_shape, weight, bias, eps)", &native_layer_norm},
        {"rms_norm(input, normalized_shape, weight=None, eps=None)", &rms_norm},
        {"group_norm(input, num_groups, weight=None, bias=None, eps=1e-05)", &group_norm},
        {"native_group_norm(input, weight, bias, N, C, HxW, group, eps)",
         [](const Tensor& input, Optional weight, Optional bias, Size, Size, Size, int64_t group, double eps) {
           return native_group_norm(input, group, weight, bias, eps);
         }},
        {"batch_norm(input, running_mean, running_var, weight=None, bias=None, training=False, momentum=0.1, "
         "eps=1e-05)",
         &batch_norm},
        {"native_batch_norm|_native_batch_norm_legit(input, weight, bias, running_mean, running_var, training, "
         "momentum, "
         "eps)",
         &native_batch_norm},
        {"_native_batch_norm_legit(input, weight, bias, training, momentum, eps)",
         [](const Tensor& input, Optional weight, Optional bias, bool training, double momentum, double eps) {
           return native_batch_norm(input, weight, bias, {}, {}, training, momentum, eps);
         }},
        {"_native_batch_norm_legit_no_training(input, weight, bias, running_mean, running_var, momentum, eps)",
         [](const Tensor& input, Optional weight, Optional bias, const Tensor& mean, const Tensor& variance,
            double momentum,
            double eps) { return native_batch_norm(input, weight, bias, mean, variance, false, momentum, eps); }},
        {"_native_batch_norm_legit_functional(input, weight, bias, running_mean, running_var, training, momentum, eps)",
         &batch_norm_functional},
        {"instance_norm(input, running_mean=None, running_var=None, weight=None, bias=None, use_input_stats=True, "
         "momentum=0.1, eps=1e-05)",
         &instance_norm},
    });

const registry::Family kAtenNormalization(
    nn::kAtenFamily,
    {
        {"aten.native_layer_norm_backward(grad_out, input, normalized_shape, mean, rstd, weight, bias, output_mask)",
         &layer_norm_backward},
        {"aten.native_group_norm_backward(grad_out, input, mean, rstd, weight, N, C, HxW, group, output_mask)",
         &group_norm_backward},
        {"aten.native_batch_norm_backward(grad_out, input, weight, running_mean, running_var, save_mean, save_invstd, "
         "train, eps, output_mask)",
         &batch_norm_backward},
    });

}  // namespace
}  // namespace plait
