#include "plait/ops/math.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/conversion.h"
#include "tensor/views.h"
#include "transforms/custom_call.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;
using std::numbers::ln2;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A function with fractional results.
Tensor fractional(std::string_view name, const Tensor& input, UnaryRule rule) {
  return map_elements(name, inexact_dtype(result_type({input})), input, rule);
}

Tensor fractional(std::string_view name, const Tensor& input, const Tensor& other, BinaryRule rule) {
  return map_elements(name, inexact_dtype(result_type({input, other})), input, other, rule);
}

Tensor rounding(std::string_view name, const Tensor& input, UnaryRule rule) {
  if (is_integer(input.dtype())) rule = [](const Value& x) { return x; };
  return map_elements(name, result_type({input}), input, rule);
}

Value truncated(const Value& x) { return copysign(floor(abs(x)), x); }

/// The logarithm to `base`. A power of the base, which rounding would miss, gives its exponent exactly.
Value logarithm(const Value& x, double base) {
  // In twice the precision the miss is too small to survive the last rounding.
  if (x.dtype() == float32) return convert(log(convert(x, float64)) * (1 / std::log(base)), float32);
  const Value y = log(x) * (1 / std::log(base));
  if (is_complex(x.dtype())) return y;
  const Value whole = round(y);
  return y + select(is_finite(y) & equal(pow(base, whole), x), whole - detach(y), 0);
}

/// 0 where `x` is, whatever the logarithm, unless `y` is NaN.
Value times_logarithm(const Value& x, const Value& logarithm_of_y, const Value& y) {
  return x * where(equal(x, 0) & ~is_finite(logarithm_of_y) & ~is_nan(y), 0, logarithm_of_y);
}

Value sine_cardinal(const Value& x) {
  // Near 0 the quotient's derivatives cancel, and the series is exact to rounding.
  const Value angle = x * pi;
  const Value is_small = abs(angle) < 0.1;
  const Value near = select(is_small, angle, 0);
  const Value far = select(is_small, 1, angle);
  Value series = ir::full_like(x, 1);
  for (int k = 10; k > 0; k -= 2) series = 1 - near * near * (1.0 / (k * (k + 1))) * series;
  return select(is_small, series, sin(far) / far);
}

Value hypotenuse(const Value& a, const Value& b) {
  auto body = [](const Values& in) {
    const Value x = abs(in[0]);
    const Value y = abs(in[1]);
    const Value high = maximum(x, y);
    const Value ratio = minimum(x, y) / select(equal(high, 0), 1, high);
    return Values{select(equal(x, kInfinity) | equal(y, kInfinity), kInfinity, high * sqrt(1 + ratio * ratio))};
  };
  auto jvp = [](const Values& in, const Values& out, const Values& tangents) {
    auto along = [&](int i) { return tangents[i] * (in[i] / out[0]); };
    return Values{!tangents[0] ? along(1) : !tangents[1] ? along(0) : along(0) + along(1)};
  };
  return ir::custom_call(body, {a, b}, {.name = "hypot", .jvp = jvp})[0];
}

/// The complex tensor that `rule` makes of two floating ones.
Tensor from_parts(std::string_view name, const Tensor& first, const Tensor& second, BinaryRule rule) {
  if (!is_recording()) return eagerly(name, &from_parts, name, first, second, rule);
  return operation(name, [&] {
    require_floating(first, "each argument");
    require_same_dtype(first, "the first argument", second, "the second");
    const Value a = value_of(first);
    return rule(a, value_of(second));
  });
}

Tensor resolve_conj(const Tensor& input) { return view::is_conjugated(input) ? clone(input) : input; }

Tensor conj_physical(const Tensor& input) {
  return is_complex(input.dtype()) ? fractional("conj_physical", input, ir::conj) : input;
}

}  // namespace

Tensor sqrt(const Tensor& input) { return fractional("sqrt", input, ir::sqrt); }
Tensor rsqrt(const Tensor& input) {
  return fractional("rsqrt", input, [](const Value& x) { return 1 / sqrt(x); });
}
Tensor exp(const Tensor& input) { return fractional("exp", input, ir::exp); }
Tensor exp2(const Tensor& input) {
  return fractional("exp2", input, [](const Value& x) { return pow(2, x); });
}
Tensor expm1(const Tensor& input) { return fractional("expm1", input, ir::expm1); }
Tensor log(const Tensor& input) { return fractional("log", input, ir::log); }
Tensor log2(const Tensor& input) {
  return fractional("log2", input, [](const Value& x) { return logarithm(x, 2); });
}
Tensor log10(const Tensor& input) {
  return fractional("log10", input, [](const Value& x) { return logarithm(x, 10); });
}
Tensor log1p(const Tensor& input) { return fractional("log1p", input, ir::log1p); }
Tensor logaddexp(const Tensor& input, const Tensor& other) {
  return fractional("logaddexp", input, other, log_add_exp);
}
Tensor logaddexp2(const Tensor& input, const Tensor& other) {
  return fractional("logaddexp2", input, other,
                    [](const Value& a, const Value& b) { return log_add_exp(a * ln2, b * ln2) / ln2; });
}
Tensor xlogy(const Tensor& input, const Tensor& other) {
  return fractional("xlogy", input, other,
                    [](const Value& x, const Value& y) { return times_logarithm(x, log(y), y); });
}
Tensor sigmoid(const Tensor& input) { return fractional("sigmoid", input, ir::logistic); }

Tensor logit(const Tensor& input, std::optional<double> eps) {
  if (!is_recording()) return eagerly("logit", &logit, input, eps);
  return operation("logit", [&] {
    require_real(input);
    const DType dtype = inexact_dtype(result_type({input}));
    Value p = widened(input, dtype);
    if (eps && *eps >= 0) p = select(p < *eps, *eps, select(p > 1 - *eps, 1 - *eps, p));
    return convert(log(p / (1 - p)), dtype);
  });
}

Tensor erf(const Tensor& input) { return fractional("erf", input, ir::erf); }
Tensor erfc(const Tensor& input) { return fractional("erfc", input, ir::erfc); }

Tensor sin(const Tensor& input) { return fractional("sin", input, ir::sin); }
Tensor cos(const Tensor& input) { return fractional("cos", input, ir::cos); }
Tensor tan(const Tensor& input) { return fractional("tan", input, ir::tan); }
Tensor asin(const Tensor& input) { return fractional("asin", input, ir::asin); }
Tensor acos(const Tensor& input) { return fractional("acos", input, ir::acos); }
Tensor atan(const Tensor& input) { return fractional("atan", input, ir::atan); }
Tensor atan2(const Tensor& input, const Tensor& other) {
  return fractional("atan2", input, other, [](const Value& y, const Value& x) { return atan2(y, x); });
}
Tensor sinh(const Tensor& input) { return fractional("sinh", input, ir::sinh); }
Tensor cosh(const Tensor& input) { return fractional("cosh", input, ir::cosh); }
Tensor tanh(const Tensor& input) { return fractional("tanh", input, ir::tanh); }
Tensor asinh(const Tensor& input) { return fractional("asinh", input, ir::asinh); }
Tensor acosh(const Tensor& input) { return fractional("acosh", input, ir::acosh); }
Tensor atanh(const Tensor& input) { return fractional("atanh", input, ir::atanh); }
Tensor sinc(const Tensor& input) { return fractional("sinc", input, sine_cardinal); }

Tensor hypot(const Tensor& input, const Tensor& other) {
  const ErrorContext context("hypot");
  require_real(input);
  require_real(other, "other");
  return fractional("hypot", input, other, hypotenuse);
}

Tensor deg2rad(const Tensor& input) {
  return fractional("deg2rad", input, [](const Value& x) { return x * (pi / 180); });
}
Tensor rad2deg(const Tensor& input) {
  return fractional("rad2deg", input, [](const Value& x) { return x * (180 / pi); });
}

Tensor floor(const Tensor& input) { return rounding("floor", input, ir::floor); }
Tensor ceil(const Tensor& input) {
  return rounding("ceil", input, [](const Value& x) { return -floor(-x); });
}
Tensor trunc(const Tensor& input) { return rounding("trunc", input, truncated); }

Tensor round(const Tensor& input, int64_t decimals) {
  if (decimals == 0) return rounding("round", input, ir::round);
  return operation("round", [&] {
    require_floating(input);
    const Value x = widened(input);
    const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
    return convert(decimals > 0 ? round(x * scale) / scale : round(x / scale) * scale, input.dtype());
  });
}

Tensor frac(const Tensor& input) {
  return map_elements("frac", result_type({input}), input, [](const Value& x) { return x - truncated(x); });
}

Tensor abs(const Tensor& input) {
  if (!is_recording()) return eagerly("abs", &abs, input);
  return operation("abs", [&] {
    require<TypeError>(input.dtype() != bool_, "expected numbers, but got bool");
    return abs(value_as(input, result_type({input})));
  });
}

Tensor sign(const Tensor& input) {
  return map_elements("sign", result_type({input}), input,
                      [](const Value& x) { return x.dtype() == bool_ ? x : sign(x); });
}

Tensor sgn(const Tensor& input) {
  if (!is_complex(input.dtype())) return sign(input);
  return fractional("sgn", input, [](const Value& z) {
    const Value at_zero = equal(z, 0);
    const Value radius = select(at_zero, 1, abs(z));
    return select(at_zero, 0, complex(real(z) / radius, imag(z) / radius));
  });
}

Tensor signbit(const Tensor& input) {
  if (!is_recording()) return eagerly("signbit", &signbit, input);
  return operation("signbit", [&] { return copysign(1, widened(input, inexact_dtype(input.dtype()))) < 0; });
}

Tensor copysign(const Tensor& input, const Tensor& other) {
  return fractional("copysign", input, other, [](const Value& a, const Value& b) { return copysign(a, b); });
}

Tensor real(const Tensor& input) { return is_complex(input.dtype()) ? view::real(input) : input; }

Tensor imag(const Tensor& input) {
  const ErrorContext context("imag");
  require<TypeError>(is_complex(input.dtype()), "expected input to be complex, but it is {}", input.dtype());
  return view::imag(input);
}

Tensor conj(const Tensor& input) {
  return is_complex(input.dtype()) && is_tracing() ? view::conj(input) : conj_physical(input);
}

Tensor angle(const Tensor& input) {
  if (!is_recording()) return eagerly("angle", &angle, input);
  return operation("angle", [&] {
    const Value x = value_as(input, inexact_dtype(result_type({input})));
    if (is_complex(x.dtype())) return atan2(imag(x), real(x));
    return select(is_nan(x), kNaN, select(x < 0, pi, ir::full_like(x, 0)));
  });
}

Tensor complex(const Tensor& real, const Tensor& imag) {
  return from_parts("complex", real, imag, [](const Value& re, const Value& im) { return complex(re, im); });
}

Tensor polar(const Tensor& abs, const Tensor& angle) {
  return from_parts("polar", abs, angle,
                    [](const Value& r, const Value& phi) { return complex(r * cos(phi), r * sin(phi)); });
}

Tensor view_as_real(const Tensor& input) {
  const ErrorContext context("view_as_real");
  require<TypeError>(is_complex(input.dtype()), "expected input to be complex, but it is {}", input.dtype());
  return view::as_real(input);
}

Tensor view_as_complex(const Tensor& input) {
  const ErrorContext context("view_as_complex");
  require_floating(input);
  require<ShapeError>(input.dim() > 0 && input.size(-1) == 2,
                      "expected a last dimension of size 2, but the shape is {}", input.shape());
  if (std::optional<Tensor> viewed = view::as_complex(input)) return *std::move(viewed);
  return *view::as_complex(to(input, compute_dtype(input.dtype()), /*copy=*/true));
}

namespace {

Tensor xlog1py(const Tensor& input, const Tensor& other) {
  return fractional("xlog1py", input, other,
                    [](const Value& x, const Value& y) { return times_logarithm(x, log1p(y), y); });
}

const registry::Family kMath("Mathematical functions", {
                                                           {"sqrt(input)", &sqrt, kInPlace},
                                                           {"rsqrt(input)", &rsqrt, kInPlace},
                                                           {"exp(input)", &exp, kInPlace},
                                                           {"exp2(input)", &exp2, kInPlace},
                                                           {"expm1(input)", &expm1, kInPlace},
                                                           {"log(input)", &log, kInPlace},
                                                           {"log2(input)", &log2, kInPlace},
                                                           {"log10(input)", &log10, kInPlace},
                                                           {"log1p(input)", &log1p, kInPlace},
                                                           {"logaddexp(input, other)", &logaddexp},
                                                           {"logaddexp2(input, other)", &logaddexp2},
                                                           {"xlogy(input, other)", &xlogy, kInPlace},
                                                           {"special.xlog1py(input, other)", &xlog1py},
                                                           {"sigmoid(input)", &sigmoid, kInPlace},
                                                           {"logit(input, eps=None)", &logit, kInPlace},
                                                           {"erf(input)", &erf, kInPlace},
                                                           {"erfc(input)", &erfc, kInPlace},
                                                           {"sin(input)", &sin, kInPlace},
                                                           {"cos(input)", &cos, kInPlace},
                                                           {"tan(input)", &tan, kInPlace},
                                                           {"asin|arcsin(input)", &asin, kInPlace},
                                                           {"acos|arccos(input)", &acos, kInPlace},
                                                           {"atan|arctan(input)", &atan, kInPlace},
                                                           {"atan2|arctan2(input, other)", &atan2, kInPlace},
                                                           {"sinh(input)", &sinh, kInPlace},
                                                           {"cosh(input)", &cosh, kInPlace},
                                                           {"tanh(input)", &tanh, kInPlace},
                                                           {"asinh|arcsinh(input)", &asinh, kInPlace},
                                                           {"acosh|arccosh(input)", &acosh, kInPlace},
                                                           {"atanh|arctanh(input)", &atanh, kInPlace},
                                                           {"sinc(input)", &sinc, kInPlace},
                                                           {"hypot(input, other)", &hypot, kInPlace},
                                                           {"deg2rad(input)", &deg2rad, kInPlace},
                                                           {"rad2deg(input)", &rad2deg, kInPlace},
                                                           {"floor(input)", &floor, kInPlace},
                                                           {"ceil(input)", &ceil, kInPlace},
                                                           {"trunc|fix(input)", &trunc, kInPlace},
                                                           {"round(input, *, decimals=0)", &round, kInPlace},
                                                           {"frac(input)", &frac, kInPlace},
                                                           {"abs|absolute(input)", &abs, kInPlace},
                                                           {"sign(input)", &sign, kInPlace},
                                                           {"sgn(input)", &sgn, kInPlace},
                                                           {"signbit(input)", &signbit},
                                                           {"copysign(input, other)", &copysign, kInPlace},
                                                           {"real(input)", &real},
                                                           {"imag(input)", &imag},
                                                           {"conj(input)", &conj},
                                                           {"conj_physical(input)", &conj_physical, kInPlace},
                                                           {"angle(input)", &angle},
                                                           {"complex(real, imag)", &complex},
                                                           {"polar(abs, angle)", &polar},
                                                           {"resolve_conj(input)", &resolve_conj},
                                                           {"view_as_real(input)", &view_as_real},
                                                           {"view_as_complex(input)", &view_as_complex},
                                                       });

}  // namespace
}  // namespace plait
