#include "plait/ops/nn/activations.h"

#include <numbers>

#include "ops/define.h"
#include "ops/nn/support.h"
#include "ops/pure.h"
#include "plait/ops/random.h"
#include "transforms/custom_call.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;
using Normalizer = Value (*)(const Value& logits, int64_t axis);
using Formula = std::function<Value(const Value&)>;

/// An activation of floating tensors, which is computed in at least float32 and rounded once.
Tensor activation(std::string_view name, const Tensor& input, const Formula& formula) {
  return operation(name, [&] {
    require_floating(input);
    return ir::convert(formula(widened(input)), input.dtype());
  });
}

/// The input of an activation that only chooses between values, so that any ordered dtype will do.
Value ordered(const Tensor& input) {
  require<TypeError>(is_floating(input.dtype()) || is_integer(input.dtype()),
                     "expected a floating or integer input, but got {}", input.dtype());
  return value_of(input);
}

Tensor choice(std::string_view name, const Tensor& input, const Formula& formula) {
  return operation(name, [&] { return formula(ordered(input)); });
}

Value leaky(const Value& x, const ir::Operand& slope) { return ir::select(x > 0, x, x * slope); }

/// A function with branches, whose tangent is one product however many there are.
Value with_slope(const Value& x, std::string name, const Formula& value, const Formula& slope) {
  const auto body = [&](const Values& in) { return Values{value(in[0])}; };
  const auto jvp = [slope](const Values& in, const Values&, const Values& d) { return Values{d[0] * slope(in[0])}; };
  return ir::custom_call(body, {x}, {.name = std::move(name), .jvp = jvp})[0];
}

Value exponential_linear(const Value& input, double alpha, double scale, double input_scale) {
  // The exponential never sees a positive input: its overflow would reach a derivative as 0 * inf.
  const auto exponent = [=](const Value& x) { return ir::select(x > 0, 0, x) * input_scale; };
  return with_slope(
      input, "elu",
      [=](const Value& x) { return ir::select(x > 0, x * scale, ir::expm1(exponent(x)) * (alpha * scale)); },
      [=](const Value& x) { return ir::select(x > 0, scale, ir::exp(exponent(x)) * (alpha * scale * input_scale)); });
}

Value hard_gate(const Value& x) { return nn::clip(x + 3, 0, 6) / 6; }

Tensor distribution(std::string_view name, const Tensor& input, int64_t dim, std::optional<DType> dtype,
                    Normalizer formula) {
  const auto body = [](const Tensor& input, int64_t dim, std::optional<DType> dtype, Normalizer formula) {
    const Tensor logits = to(input, dtype.value_or(input.dtype()));
    require_floating(logits);
    const Value result = formula(at_least_vector(widened(logits)), wrap_dim(dim, input.dim()));
    return ir::convert(ir::reshape(result, input.shape()), logits.dtype());
  };
  return pure_operation(name, body, input, dim, dtype, formula);
}

}  // namespace

Tensor relu(const Tensor& input) {
  const auto body = [](const Tensor& input) {
    const Value x = ordered(input);
    return ir::select(x <= 0, 0, x);
  };
  return pure_operation("relu", body, input);
}

Tensor relu6(const Tensor& input) {
  if (!is_recording()) return eagerly("relu6", &relu6, input);
  return choice("relu6", input, [](const Value& x) { return nn::clip(x, 0, 6); });
}

Tensor hardtanh(const Tensor& input, Scalar min_val, Scalar max_val) {
  if (!is_recording()) return eagerly("hardtanh", &hardtanh, input, min_val, max_val);
  return choice("hardtanh", input, [&](const Value& x) {
    require<ValueError>(min_val.to_double() <= max_val.to_double(), "min_val {} is greater than max_val {}", min_val,
                        max_val);
    require<ValueError>(x.dtype() != uint8 || min_val.to_int() >= 0, "min_val {} does not fit a uint8 input", min_val);
    return nn::clip(x, fill_value_as(min_val, x.dtype()), fill_value_as(max_val, x.dtype()));
  });
}

Tensor threshold(const Tensor& input, Scalar threshold, Scalar value) {
  return choice("threshold", input, [&](const Value& x) {
    return ir::select(x <= fill_value_as(threshold, x.dtype()), fill_value_as(value, x.dtype()), x);
  });
}

Tensor leaky_relu(const Tensor& input, double negative_slope) {
  if (!is_recording()) return eagerly("leaky_relu", &leaky_relu, input, negative_slope);
  return activation("leaky_relu", input, [&](const Value& x) { return leaky(x, negative_slope); });
}

Tensor rrelu(const Tensor& input, double lower, double upper, bool training) {
  return activation("rrelu", input, [&](const Value& x) {
    require<ValueError>(lower <= upper, "lower {} is greater than upper {}", lower, upper);
    if (!training || lower == upper) return leaky(x, (lower + upper) / 2);
    return leaky(x, lower + (upper - lower) * value_of(rand(x.shape(), x.dtype())));
  });
}

Tensor prelu(const Tensor& input, const Tensor& weight) {
  if (!is_recording()) return eagerly("prelu", &prelu, input, weight);
  return activation("prelu", input, [&](const Value& x) {
    require_same_dtype(input, "input", weight, "weight");
    require<ShapeError>(weight.dim() <= 1, "expected weight to be 0-d or a vector, but got shape {}", weight.shape());
    if (weight.numel() == 1) return leaky(x, ir::reshape(widened(weight), {}));
    nn::require_shape(weight, "weight", {x.rank() < 2 ? 1 : x.shape()[1]});
    return leaky(x, ir::broadcast(widened(weight), x.shape(), {1}));
  });
}

Tensor hardsigmoid(const Tensor& input) {
  if (!is_recording()) return eagerly("hardsigmoid", &hardsigmoid, input);
  return activation("hardsigmoid", input, hard_gate);
}

Tensor hardshrink(const Tensor& input, double lambd) {
  return activation("hardshrink", input, [&](const Value& x) { return ir::select(ir::abs(x) <= lambd, 0, x); });
}

Tensor softshrink(const Tensor& input, double lambd) {
  return activation("softshrink", input, [&](const Value& x) {
    require<ValueError>(lambd >= 0, "expected lambd to be at least 0, but got {}", lambd);
    return ir::select(ir::abs(x) <= lambd, 0, x - ir::sign(x) * lambd);
  });
}

Tensor elu(const Tensor& input, double alpha, double scale, double input_scale) {
  if (!is_recording()) return eagerly("elu", &elu, input, alpha, scale, input_scale);
  return activation("elu", input, [&](const Value& x) { return exponential_linear(x, alpha, scale, input_scale); });
}

Tensor celu(const Tensor& input, double alpha) {
  return activation("celu", input, [&](const Value& x) {
    require<ValueError>(alpha != 0, "alpha cannot be 0");
    return exponential_linear(x, alpha, 1, 1 / alpha);
  });
}

Tensor selu(const Tensor& input) {
  if (!is_recording()) return eagerly("selu", &selu, input);
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  return activation("selu", input, [](const Value& x) { return exponential_linear(x, kAlpha, kScale, 1); });
}

Tensor gelu(const Tensor& input, std::string_view approximate) {
  if (!is_recording()) return eagerly("gelu", &gelu, input, approximate);
  return activation("gelu", input, [&](const Value& x) {
    using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
    const bool exact = nn::choose("approximate", approximate, {"none", "tanh"}) == 0;
    const Value odd = exact ? ir::erf(x * (sqrt2 / 2)) : ir::tanh(x * (1 + 0.044715 * (x * x)) * (sqrt2 * inv_sqrtpi));
    return x * (0.5 + 0.5 * odd);
  });
}

Tensor silu(const Tensor& input) {
  const auto body = [](const Tensor& input) {
    require_inexact(input);
    const Value x = widened(input);
    return ir::convert(x * ir::logistic(x), input.dtype());
  };
  return pure_operation("silu", body, input);
}

Tensor mish(const Tensor& input) {
  if (!is_recording()) return eagerly("mish", &mish, input);
  return activation("mish", input, [](const Value& x) {
    return x * ir::tanh(with_slope(x, "softplus", nn::log1p_exp, ir::logistic));
  });
}

Tensor hardswish(const Tensor& input) {
  if (!is_recording()) return eagerly("hardswish", &hardswish, input);
  return activation("hardswish", input, [](const Value& x) { return x * hard_gate(x); });
}

Tensor glu(const Tensor& input, int64_t dim) {
  if (!is_recording()) return eagerly("glu", &glu, input, dim);
  return activation("glu", input, [&](const Value& x) {
    require_min_rank(input, "input", 1);
    const int64_t axis = wrap_dim(dim, x.rank());
    const Size size = x.shape()[axis];
    require<ShapeError>(size % 2 == 0, "cannot halve dimension {} of shape {}", dim, x.shape());
    return ir::slice_axis(x, axis, 0, size / 2) * ir::logistic(ir::slice_axis(x, axis, size / 2, size / 2));
  });
}

Tensor softplus(const Tensor& input, double beta, double threshold) {
  if (!is_recording()) return eagerly("softplus", &softplus, input, beta, threshold);
  return activation("softplus", input, [&](const Value& widened) {
    return with_slope(
        widened, "softplus",
        [=](const Value& x) { return ir::select(x * beta > threshold, x, nn::log1p_exp(x * beta) / beta); },
        [=](const Value& x) { return ir::select(x * beta > threshold, 1, ir::logistic(x * beta)); });
  });
}

Tensor logsigmoid(const Tensor& input) {
  if (!is_recording()) return eagerly("logsigmoid", &logsigmoid, input);
  return activation("logsigmoid", input, [](const Value& widened) {
    return with_slope(
        widened, "logsigmoid", [](const Value& x) { return ir::select(x > 0, 0, x) - nn::softplus_tail(x); },
        [](const Value& x) { return ir::logistic(-x); });
  });
}

Tensor softsign(const Tensor& input) {
  return activation("softsign", input, [](const Value& x) { return x / (1 + ir::abs(x)); });
}

Tensor tanhshrink(const Tensor& input) {
  return activation("tanhshrink", input, [](const Value& x) { return x - ir::tanh(x); });
}

Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return distribution("softmax", input, dim, dtype,
                      [](const Value& x, int64_t axis) { return nn::Softmax(x, axis).probabilities(); });
}

Tensor softmin(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return distribution("softmin", input, dim, dtype,
                      [](const Value& x, int64_t axis) { return nn::Softmax(-x, axis).probabilities(); });
}

Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return distribution("log_softmax", input, dim, dtype,
                      [](const Value& x, int64_t axis) { return nn::Softmax(x, axis).log_probabilities(); });
}

namespace {

/// Gives an activation the trailing `inplace` flag of torch.nn.functional.
template <auto function, typename... Args>
struct WithFlag {
  static Tensor call(const Tensor& input, Args... args, bool inplace) {
    const auto body = [](const Tensor& x, Args... settings) { return function(x, settings...); };
    return inplace ? eagerly_into(input, ErrorContext::name(), +body, input, args...) : body(input, args...);
  }
};

Tensor unscaled_elu(const Tensor& input, double alpha) { return elu(input, alpha); }

/// torch.nn.functional's form, which guesses a missing `dim` and takes the depth of its warning about that.
template <auto function>
Tensor with_implicit_dim(const Tensor& input, std::optional<int64_t> dim, int64_t /*stacklevel*/,
                         std::optional<DType> dtype) {
  return function(input, dim.value_or(input.dim() == 2 || input.dim() > 3 ? 1 : 0), dtype);
}

const registry::Family kActivations(
    "Activations",
    {
        {"relu(input, inplace=False)", &WithFlag<&relu>::call, kInPlace},
        {"relu6(input, inplace=False)", &WithFlag<&relu6>::call},
        {"hardtanh(input, min_val=-1.0, max_val=1.0, inplace=False)", &WithFlag<&hardtanh, Scalar, Scalar>::call,
         kInPlace},
        {"threshold(input, threshold, value, inplace=False)", &WithFlag<&threshold, Scalar, Scalar>::call, kInPlace},
        {"leaky_relu(input, negative_slope=0.01, inplace=False)", &WithFlag<&leaky_relu, double>::call, kInPlace},
        {"rrelu(input, lower=0.125, upper=0.3333333333333333, training=False, inplace=False)",
         &WithFlag<&rrelu, double, double, bool>::call, kInPlace},
        {"prelu(input, weight)", &prelu},
        {"hardsigmoid(input, inplace=False)", &WithFlag<&hardsigmoid>::call, kInPlace},
        {"hardshrink(input, lambd=0.5)", &hardshrink},
        {"softshrink(input, lambd=0.5)", &softshrink},
        {"elu(input, alpha=1.0, inplace=False)", &WithFlag<&unscaled_elu, double>::call, kInPlace},
        {"celu(input, alpha=1.0, inplace=False)", &WithFlag<&celu, double>::call, kInPlace},
        {"selu(input, inplace=False)", &WithFlag<&selu>::call, kInPlace},
        {"gelu(input, approximate='none')", &gelu, kInPlace},
        {"silu(input, inplace=False)", &WithFlag<&silu>::call, kInPlace},
        {"mish(input, inplace=False)", &WithFlag<&mish>::call, kInPlace},
        {"hardswish(input, inplace=False)", &WithFlag<&hardswish>::call, kInPlace},
        {"glu(input, dim=-1)", &glu},
        {"softplus(input, beta=1.0, threshold=20.0)", &softplus},
        {"logsigmoid(input)", &logsigmoid},
        {"softsign(input)", &softsign},
        {"tanhshrink(input)", &tanhshrink},
        {"softmax(input, dim, dtype=None)", &softmax},
        {"softmax(input, dim=None, _stacklevel=3, dtype=None)", &with_implicit_dim<&softmax>},
        {"softmin(input, dim=None, _stacklevel=3, dtype=None)", &with_implicit_dim<&softmin>},
        {"log_softmax(input, dim, dtype=None)", &log_softmax},
        {"log_softmax(input, dim=None, _stacklevel=3, dtype=None)", &with_implicit_dim<&log_softmax>},
    });

}  // namespace
}  // namespace plait
