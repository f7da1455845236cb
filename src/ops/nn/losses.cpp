#include "plait/ops/nn/losses.h"

#include <cmath>
#include <numbers>

#include "ops/define.h"
#include "ops/nn/support.h"
#include "ops/pure.h"
#include "plait/ops/math.h"
#include "transforms/custom_call.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;

Value total(const Value& x) { return ir::sum(x, range(x.rank())); }

/// Reduces the losses and rounds them to `dtype`. Given `weights`, the mean divides by their sum instead of the count.
Value reduce_losses(const Value& losses, std::string_view reduction, DType dtype, const Value& weights = {}) {
  nn::choose("reduction", reduction, {"none", "mean", "sum"});
  if (reduction == "none") return ir::convert(losses, dtype);
  if (reduction == "sum") return ir::convert(total(losses), dtype);
  return ir::convert(weights ? total(losses) / total(weights) : mean_over(losses, range(losses.rank())), dtype);
}

/// The scores of a classifier, with the weights of its classes.
struct Scores {
  Scores(const Tensor& input, const std::optional<Tensor>& weight) {
    require_floating(input);
    require_min_rank(input, "input", 1);
    values = widened(input);
    axis = input.dim() == 1 ? 0 : 1;
    classes = input.size(axis);
    if (!weight) return;
    require_same_dtype(input, "input", *weight, "weight");
    nn::require_shape(*weight, "weight", {classes});
    class_weights = widened(*weight);
  }

  /// The sum of `terms` over the classes, weighted.
  Value sum_over_classes(const Value& terms) const {
    return ir::sum(class_weights ? terms * ir::broadcast(class_weights, terms.shape(), {axis}) : terms, {axis});
  }

  Value values;
  int64_t axis;
  Size classes;
  /// Null if they are all 1.
  Value class_weights;
};

/// One checked class for each position of the scores.
struct Targets {
  Targets(const Scores& scores, const Tensor& target, int64_t ignore_index) {
    require<TypeError>(target.dtype() == int64 || target.dtype() == uint8,
                       "expected target to hold classes as int64 or uint8, but got {}", target.dtype());
    const Shape shape = omit(scores.values.shape(), {scores.axis});
    // PyTorch lets a lone example's class be a vector of one.
    if (!(shape.empty() && target.shape() == Shape{1})) nn::require_shape(target, "target", shape);
    classes = ir::reshape(value_as(target, int64), shape);
    counted = ir::not_equal(classes, ignore_index);
    const Value count = ir::size_value(scores.classes);
    ir::check(~counted | ((classes >= 0) & (classes < count)), ir::Failure::index,
              "target {} is out of range for {} classes", {classes, count});
    if (scores.class_weights) own_weights = nn::take(scores.class_weights, classes, 0);
    weights = own_weights ? ir::select(counted, own_weights, 0) : ir::convert(counted, scores.values.dtype());
  }

  Value weighted(const Value& losses) const { return own_weights ? losses * own_weights : losses; }
  Value reduce(const Value& losses, std::string_view reduction, DType dtype) const {
    return reduce_losses(ir::select(counted, losses, 0), reduction, dtype, weights);
  }

  Value classes;
  /// False where the target is ignored.
  Value counted;
  /// The weight of each target's class, or null.
  Value own_weights;
  /// What each position adds to the divisor of the mean.
  Value weights;
};

Value soft_cross_entropy(const Scores& scores, const Tensor& target, double smoothing) {
  require_floating(target, "a target of the shape of input");
  Value probabilities = value_as(target, scores.values.dtype());
  if (smoothing > 0) {
    probabilities = probabilities * (1 - smoothing) + smoothing / ir::size_value(scores.classes, probabilities.dtype());
  }
  return -scores.sum_over_classes(probabilities * nn::Softmax(scores.values, scores.axis).log_probabilities());
}

Value hard_cross_entropy(const Scores& scores, const Targets& targets, double smoothing) {
  const nn::Softmax softmax(scores.values, scores.axis);
  // The softmax visits every class anyway, and a comparison fuses with it where a gather and its scatter would not.
  const Shape& shape = scores.values.shape();
  const Value is_target = ir::equal(ir::iota(shape, scores.axis), spread(targets.classes, shape, {scores.axis}));
  const Value chosen = ir::sum(ir::select(is_target, softmax.shifted, 0), {scores.axis});
  const Value losses = targets.weighted(ir::log(softmax.total) - chosen);
  if (smoothing == 0) return losses;
  const Value share = smoothing / ir::size_value(scores.classes, losses.dtype());
  return losses * (1 - smoothing) - scores.sum_over_classes(softmax.log_probabilities()) * share;
}

/// The operands of an elementwise loss, promoted and widened.
struct Operands {
  Operands(const Tensor& input, const Tensor& target) : dtype(result_type({input, target})) {
    require<TypeError>(is_inexact(dtype), "expected a floating input or target, but got {} and {}", input.dtype(),
                       target.dtype());
    const Shape shape = broadcast_shapes(input.shape(), target.shape());
    x = ir::broadcast_to(widened(input, dtype), shape);
    y = ir::broadcast_to(widened(target, dtype), shape);
  }

  /// An argument that scales the losses, in their shape and dtype.
  Value factor(const Tensor& tensor, std::string_view name) const {
    require_real(tensor, name);
    return broadcast_argument(widened(tensor, real_dtype(dtype)), name, x.shape());
  }
  Value weighted(const Value& losses, const std::optional<Tensor>& weight) const {
    return weight ? losses * factor(*weight, "weight") : losses;
  }

  DType dtype;
  Value x;
  Value y;
};

Operands real_operands(const Tensor& input, const Tensor& target) {
  require_real(input);
  require_real(target, "target");
  return {input, target};
}

/// Reduces with the weighted mean.
Value reduce_weighted(const Operands& operands, const Value& losses, std::string_view reduction,
                      const std::optional<Tensor>& weight) {
  const Value weights = weight ? operands.factor(*weight, "weight") : Value();
  return reduce_losses(weights ? losses * weights : losses, reduction, real_dtype(operands.dtype), weights);
}

/// d² / 2 within `width` of 0, continued by its tangents.
Value huber(const Value& d, double width) {
  const Value is_near = ir::abs(d) < width;
  const Value near = ir::select(is_near, d, 0);
  return ir::select(is_near, 0.5 * (near * near), (ir::abs(d) - 0.5 * width) * width);
}

Value bounded_log(const Value& logarithm) { return ir::select(logarithm < -100, -100, logarithm); }

/// The derivative by the probability is PyTorch's, which stays finite at 0 and 1.
Value probability_cross_entropy(const Value& probability, const Value& target) {
  const auto body = [](const Values& in) {
    const Value &p = in[0], &y = in[1];
    return Values{(y - 1) * bounded_log(ir::log1p(-p)) - y * bounded_log(ir::log(p))};
  };
  const auto jvp = [](const Values& in, const Values&, const Values& d) {
    const Value &p = in[0], &y = in[1];
    const Value by_p = d[0] ? d[0] * ((p - y) / ir::maximum(p * (1 - p), 1e-12F)) : Value();
    const Value by_y = d[1] ? d[1] * (bounded_log(ir::log1p(-p)) - bounded_log(ir::log(p))) : Value();
    return Values{by_p && by_y ? by_p + by_y : by_p ? by_p : by_y};
  };
  return ir::custom_call(body, {probability, target}, {.name = "binary_cross_entropy", .jvp = jvp})[0];
}

void check_probabilities(const Value& x, std::string_view name) {
  ir::check((x >= 0) & (x <= 1), ir::Failure::value, text("expected {} to lie in [0, 1], but it holds {{}}", name),
            {x});
}

}  // namespace

Tensor nll_loss(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight, int64_t ignore_index,
                std::string_view reduction) {
  if (!is_recording()) return eagerly("nll_loss", &nll_loss, input, target, weight, ignore_index, reduction);
  return operation("nll_loss", [&] {
    const Scores scores(input, weight);
    const Targets targets(scores, target, ignore_index);
    const int64_t last = input.dim() - 1;
    const Value by_position = ir::move_axis(scores.values, scores.axis, last);
    const Value chosen = ir::gather(by_position, targets.classes, last, ir::Unread::zero);
    return targets.reduce(targets.weighted(-chosen), reduction, input.dtype());
  });
}

Tensor cross_entropy(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight,
                     int64_t ignore_index, std::string_view reduction, double label_smoothing) {
  if (!is_recording())
    return eagerly("cross_entropy", &cross_entropy, input, target, weight, ignore_index, reduction, label_smoothing);
  return operation("cross_entropy", [&] {
    require<ValueError>(label_smoothing >= 0 && label_smoothing <= 1,
                        "expected label_smoothing to lie in [0, 1], but got {}", label_smoothing);
    const Scores scores(input, weight);
    if (target.shape() == input.shape()) {
      require<ValueError>(ignore_index < 0, "ignore_index {} needs classes as the target, not probabilities",
                          ignore_index);
      return reduce_losses(soft_cross_entropy(scores, target, label_smoothing), reduction,
                           result_type({input, target}));
    }
    const Targets targets(scores, target, ignore_index);
    return targets.reduce(hard_cross_entropy(scores, targets, label_smoothing), reduction, input.dtype());
  });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight,
                            std::string_view reduction) {
  if (!is_recording()) return eagerly("binary_cross_entropy", &binary_cross_entropy, input, target, weight, reduction);
  return operation("binary_cross_entropy", [&] {
    require_same_dtype(input, "input", target, "target");
    nn::require_shape(target, "target", input.shape());
    const Operands operands = real_operands(input, target);
    check_probabilities(operands.x, "input");
    check_probabilities(operands.y, "target");
    const Value losses = probability_cross_entropy(operands.x, operands.y);
    return reduce_losses(operands.weighted(losses, weight), reduction, operands.dtype);
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight,
                                        std::string_view reduction, const std::optional<Tensor>& pos_weight) {
  if (!is_recording())
    return eagerly("binary_cross_entropy_with_logits", &binary_cross_entropy_with_logits, input, target, weight,
                   reduction, pos_weight);
  return operation("binary_cross_entropy_with_logits", [&] {
    nn::require_shape(target, "target", input.shape());
    const Operands operands = real_operands(input, target);
    const Value& x = operands.x;
    // negative * softplus(x) + positive * softplus(-x), with the part that the two share taken once.
    const Value negative = 1 - operands.y;
    const Value positive = pos_weight ? operands.y * operands.factor(*pos_weight, "pos_weight") : operands.y;
    const Value tail = pos_weight ? (negative + positive) * nn::softplus_tail(x) : nn::softplus_tail(x);
    const Value losses = x * ir::select(x > 0, negative, -positive) + tail;
    return reduce_losses(operands.weighted(losses, weight), reduction, operands.dtype);
  });
}

Tensor soft_margin_loss(const Tensor& input, const Tensor& target, std::string_view reduction) {
  return operation("soft_margin_loss", [&] {
    require_floating(input);
    require_real(target, "target");
    const Value signs = broadcast_argument(widened(target, input.dtype()), "target", input.shape());
    return reduce_losses(nn::log1p_exp(-(widened(input) * signs)), reduction, input.dtype());
  });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction,
               const std::optional<Tensor>& weight) {
  if (!is_recording()) return eagerly("l1_loss", &l1_loss, input, target, reduction, weight);
  return operation("l1_loss", [&] {
    const Operands operands(input, target);
    return reduce_weighted(operands, ir::abs(operands.x - operands.y), reduction, weight);
  });
}

Tensor mse_loss(const Tensor& input, const Tensor& target, std::string_view reduction,
                const std::optional<Tensor>& weight) {
  if (!is_recording()) return eagerly("mse_loss", &mse_loss, input, target, reduction, weight);
  return operation("mse_loss", [&] {
    const Operands operands = real_operands(input, target);
    return reduce_weighted(operands, squared_magnitude(operands.x - operands.y), reduction, weight);
  });
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction, double beta) {
  if (!is_recording()) return eagerly("smooth_l1_loss", &smooth_l1_loss, input, target, reduction, beta);
  return operation("smooth_l1_loss", [&] {
    require<ValueError>(beta >= 0, "expected beta to be at least 0, but got {}", beta);
    const Operands operands = real_operands(input, target);
    const Value d = operands.x - operands.y;
    return reduce_losses(beta == 0 ? ir::abs(d) : huber(d, beta) / beta, reduction, operands.dtype);
  });
}

Tensor huber_loss(const Tensor& input, const Tensor& target, std::string_view reduction, double delta,
                  const std::optional<Tensor>& weight) {
  if (!is_recording()) return eagerly("huber_loss", &huber_loss, input, target, reduction, delta, weight);
  return operation("huber_loss", [&] {
    require<ValueError>(delta > 0, "expected delta to be positive, but got {}", delta);
    const Operands operands = real_operands(input, target);
    return reduce_losses(operands.weighted(huber(operands.x - operands.y, delta), weight), reduction, operands.dtype);
  });
}

Tensor kl_div(const Tensor& input, const Tensor& target, std::string_view reduction, bool log_target) {
  if (!is_recording()) return eagerly("kl_div", &kl_div, input, target, reduction, log_target);
  return operation("kl_div", [&] {
    require_floating(input);
    require_floating(target, "target");
    nn::choose("reduction", reduction, {"none", "mean", "sum", "batchmean"});
    const auto [dtype, x, y] = Operands(input, target);
    const Value losses = log_target ? ir::exp(y) * (y - x) : value_of(xlogy(tensor_of(y), tensor_of(y))) - y * x;
    if (reduction != "batchmean") return reduce_losses(losses, reduction, dtype);
    return ir::convert(total(losses) / ir::size_value(input.dim() == 0 ? 1 : input.size(0), losses.dtype()), dtype);
  });
}

Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var, bool full, double eps,
                         std::string_view reduction) {
  return operation("gaussian_nll_loss", [&] {
    require_real(var, "var");
    const DType dtype = result_type({input, target, var});
    const Operands operands = real_operands(to(input, dtype), target);
    Value variance = widened(var, dtype);
    if (var.dim() == input.dim() - 1) variance = ir::reshape(variance, join(var.shape(), {1}));
    ir::check(~(variance < 0), ir::Failure::value, "expected var to be at least 0, but it holds {}", {variance});
    variance = ir::select(variance < eps, variance - ir::detach(variance) + eps, variance);
    variance = broadcast_argument(variance, "var", operands.x.shape());
    const Value losses = 0.5 * (ir::log(variance) + squared_magnitude(operands.x - operands.y) / variance);
    return reduce_losses(full ? losses + 0.5 * std::log(2 * std::numbers::pi) : losses, reduction, dtype);
  });
}

namespace {

using Flag = std::optional<bool>;
using Weight = const std::optional<Tensor>&;

/// torch.nn.functional still takes the two flags that `reduction` replaced, and lets them win.
std::string_view legacy(Flag size_average, Flag reduce, std::string_view reduction) {
  if (!size_average && !reduce) return reduction;
  return !reduce.value_or(true) ? "none" : size_average.value_or(true) ? "mean" : "sum";
}

/// For the losses whose flags follow the target.
template <auto loss, typename... Args>
struct WithFlags {
  static Tensor call(const Tensor& input, const Tensor& target, Flag size_average, Flag reduce,
                     std::string_view reduction, Args... args) {
    return loss(input, target, legacy(size_average, reduce, reduction), args...);
  }
};

/// For those whose flags follow a weight.
template <auto loss, typename... Args>
struct WeightedWithFlags {
  static Tensor call(const Tensor& input, const Tensor& target, Weight weight, Flag size_average, Flag reduce,
                     std::string_view reduction, Args... args) {
    return loss(input, target, weight, legacy(size_average, reduce, reduction), args...);
  }
};

/// For those that have `ignore_index` between the flags.
template <auto loss, typename... Args>
struct ClassesWithFlags {
  static Tensor call(const Tensor& input, const Tensor& target, Weight weight, Flag size_average, int64_t ignore_index,
                     Flag reduce, std::string_view reduction, Args... args) {
    return loss(input, target, weight, ignore_index, legacy(size_average, reduce, reduction), args...);
  }
};

const registry::Family kLosses(
    "Losses",
    {
        {"nll_loss(input, target, weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean')",
         &ClassesWithFlags<&nll_loss>::call},
        {"cross_entropy(input, target, weight=None, size_average=None, ignore_index=-100, reduce=None, "
         "reduction='mean', label_smoothing=0.0)",
         &ClassesWithFlags<&cross_entropy, double>::call},
        {"binary_cross_entropy(input, target, weight=None, size_average=None, reduce=None, reduction='mean')",
         &WeightedWithFlags<&binary_cross_entropy>::call},
        {"binary_cross_entropy_with_logits(input, target, weight=None, size_average=None, reduce=None, "
         "reduction='mean', pos_weight=None)",
         &WeightedWithFlags<&binary_cross_entropy_with_logits, Weight>::call},
        {"soft_margin_loss(input, target, size_average=None, reduce=None, reduction='mean')",
         &WithFlags<&soft_margin_loss>::call},
        {"l1_loss(input, target, size_average=None, reduce=None, reduction='mean', weight=None)",
         &WithFlags<&l1_loss, Weight>::call},
        {"mse_loss(input, target, size_average=None, reduce=None, reduction='mean', weight=None)",
         &WithFlags<&mse_loss, Weight>::call},
        {"smooth_l1_loss(input, target, size_average=None, reduce=None, reduction='mean', beta=1.0)",
         &WithFlags<&smooth_l1_loss, double>::call},
        {"gaussian_nll_loss(input, target, var, full=False, eps=1e-06, reduction='mean')", &gaussian_nll_loss},
        {"huber_loss(input, target, reduction='mean', delta=1.0, weight=None)", &huber_loss},
        {"kl_div(input, target, size_average=None, reduce=None, reduction='mean', log_target=False)",
         &WithFlags<&kl_div, bool>::call},
    });

}  // namespace
}  // namespace plait
