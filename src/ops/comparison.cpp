#include "plait/ops/comparison.h"

#include <cmath>
#include <limits>

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "plait/ops/indexing.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using ir::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor compare(std::string_view name, const Tensor& input, const Tensor& other, BinaryRule rule) {
  const auto body = [](const Tensor& input, const Tensor& other, BinaryRule rule) {
    const DType dtype = result_type({input, other});
    const Value a = value_as(input, dtype);
    return rule(a, value_as(other, dtype));
  };
  return pure_operation(name, body, input, other, rule);
}

Tensor classify(std::string_view name, const Tensor& input, UnaryRule rule) {
  if (!is_recording()) return eagerly(name, &classify, name, input, rule);
  return operation(name, [&] { return rule(widened(input, inexact_dtype(input.dtype()))); });
}

Tensor on_bits(std::string_view name, const Tensor& input, const Tensor& other, BinaryRule rule) {
  return map_elements(name, result_type({input, other}), input, other, rule);
}

Value is_infinite(const Value& x) {
  return is_complex(x.dtype()) ? is_infinite(real(x)) | is_infinite(imag(x)) : equal(abs(x), kInfinity);
}

/// At a bound that is a number the derivative is 0. One that is a tensor shares it at a tie.
Value bounded(const Value& x, const Tensor& bound, DType dtype, bool from_below) {
  const Value limit = bound.dim() == 0 ? fill_value_as(bound, dtype) : value_as(bound, dtype);
  const std::optional<Scalar> number = bare_number(bound);
  if (number && !std::isnan(number->to_double())) return select(from_below ? x <= limit : x >= limit, limit, x);
  return from_below ? maximum(x, limit) : minimum(x, limit);
}

double largest_finite(DType dtype) {
  if (dtype == float16) return 65504;
  if (dtype == bfloat16) return 0x1.fep127;
  return dtype == float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

}  // namespace

Tensor eq(const Tensor& input, const Tensor& other) {
  return compare("eq", input, other, [](const Value& a, const Value& b) { return equal(a, b); });
}
Tensor ne(const Tensor& input, const Tensor& other) {
  return compare("ne", input, other, [](const Value& a, const Value& b) { return not_equal(a, b); });
}
Tensor lt(const Tensor& input, const Tensor& other) {
  return compare("lt", input, other, [](const Value& a, const Value& b) { return a < b; });
}
Tensor le(const Tensor& input, const Tensor& other) {
  return compare("le", input, other, [](const Value& a, const Value& b) { return a <= b; });
}
Tensor gt(const Tensor& input, const Tensor& other) {
  return compare("gt", input, other, [](const Value& a, const Value& b) { return a > b; });
}
Tensor ge(const Tensor& input, const Tensor& other) {
  return compare("ge", input, other, [](const Value& a, const Value& b) { return a >= b; });
}
Tensor operator==(const Tensor& input, const Tensor& other) { return eq(input, other); }
Tensor operator!=(const Tensor& input, const Tensor& other) { return ne(input, other); }
Tensor operator<(const Tensor& input, const Tensor& other) { return lt(input, other); }
Tensor operator<=(const Tensor& input, const Tensor& other) { return le(input, other); }
Tensor operator>(const Tensor& input, const Tensor& other) { return gt(input, other); }
Tensor operator>=(const Tensor& input, const Tensor& other) { return ge(input, other); }

Tensor isnan(const Tensor& input) { return classify("isnan", input, is_nan); }
Tensor isinf(const Tensor& input) { return classify("isinf", input, is_infinite); }
Tensor isfinite(const Tensor& input) { return classify("isfinite", input, is_finite); }
Tensor isposinf(const Tensor& input) {
  return classify("isposinf", input, [](const Value& x) { return x >= kInfinity; });
}
Tensor isneginf(const Tensor& input) {
  return classify("isneginf", input, [](const Value& x) { return x <= -kInfinity; });
}

Tensor isclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  if (!is_recording()) return eagerly("isclose", &isclose, input, other, rtol, atol, equal_nan);
  return operation("isclose", [&] {
    if (!bare_number(other)) require_same_dtype(input, "input", other, "other");
    require<ValueError>(rtol >= 0 && atol >= 0, "expected tolerances of at least 0, but got rtol={} and atol={}", rtol,
                        atol);
    const DType dtype = inexact_dtype(input.dtype());
    const Value a = widened(input, dtype);
    const Value b = widened(other, dtype);
    const Value gap = abs(a - b);
    const Value close = equal(a, b) | (is_finite(gap) & (gap <= atol + rtol * abs(b)));
    return equal_nan ? close | (is_nan(a) & is_nan(b)) : close;
  });
}

bool allclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  const ErrorContext context("allclose");
  return all(isclose(input, other, rtol, atol, equal_nan)).item<bool>();
}

bool equal(const Tensor& input, const Tensor& other) {
  const ErrorContext context("equal");
  return input.shape() == other.shape() && all(eq(input, other)).item<bool>();
}

Tensor logical_not(const Tensor& input) {
  return map_elements("logical_not", bool_, input, [](const Value& x) { return ~x; });
}
Tensor logical_and(const Tensor& input, const Tensor& other) {
  return map_elements("logical_and", bool_, input, other, [](const Value& a, const Value& b) { return a & b; });
}
Tensor logical_or(const Tensor& input, const Tensor& other) {
  return map_elements("logical_or", bool_, input, other, [](const Value& a, const Value& b) { return a | b; });
}
Tensor logical_xor(const Tensor& input, const Tensor& other) {
  return map_elements("logical_xor", bool_, input, other, [](const Value& a, const Value& b) { return a ^ b; });
}

Tensor bitwise_not(const Tensor& input) {
  return map_elements("bitwise_not", input.dtype(), input, [](const Value& x) { return ~x; });
}
Tensor bitwise_and(const Tensor& input, const Tensor& other) {
  return on_bits("bitwise_and", input, other, [](const Value& a, const Value& b) { return a & b; });
}
Tensor bitwise_or(const Tensor& input, const Tensor& other) {
  return on_bits("bitwise_or", input, other, [](const Value& a, const Value& b) { return a | b; });
}
Tensor bitwise_xor(const Tensor& input, const Tensor& other) {
  return on_bits("bitwise_xor", input, other, [](const Value& a, const Value& b) { return a ^ b; });
}
Tensor bitwise_left_shift(const Tensor& input, const Tensor& other) {
  return on_bits("bitwise_left_shift", input, other, [](const Value& a, const Value& b) { return shift_left(a, b); });
}
Tensor bitwise_right_shift(const Tensor& input, const Tensor& other) {
  return on_bits("bitwise_right_shift", input, other, [](const Value& a, const Value& b) { return shift_right(a, b); });
}
Tensor operator~(const Tensor& input) { return bitwise_not(input); }
Tensor operator&(const Tensor& input, const Tensor& other) { return bitwise_and(input, other); }
Tensor operator|(const Tensor& input, const Tensor& other) { return bitwise_or(input, other); }
Tensor operator^(const Tensor& input, const Tensor& other) { return bitwise_xor(input, other); }

Tensor where(const Tensor& condition, const Tensor& input, const Tensor& other) {
  const auto body = [](const Tensor& condition, const Tensor& input, const Tensor& other) {
    require_dtype(condition, "condition", bool_);
    const DType dtype = result_type({input, other});
    const Value a = value_as(input, dtype);
    const Value b = value_as(other, dtype);
    return where(value_of(condition), a, b);
  };
  return pure_operation("where", body, condition, input, other);
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Tensor& value) {
  if (!is_recording()) return eagerly("masked_fill", &masked_fill, input, mask, value);
  return operation("masked_fill", [&] {
    require_dtype(mask, "mask", bool_);
    return where(mask, tensor_of(fill_value_as(value, input.dtype())), input);
  });
}

Tensor maximum(const Tensor& input, const Tensor& other) {
  return map_elements("maximum", result_type({input, other}), input, other,
                      [](const Value& a, const Value& b) { return maximum(a, b); });
}
Tensor minimum(const Tensor& input, const Tensor& other) {
  return map_elements("minimum", result_type({input, other}), input, other,
                      [](const Value& a, const Value& b) { return minimum(a, b); });
}
Tensor fmax(const Tensor& input, const Tensor& other) {
  return map_elements("fmax", result_type({input, other}), input, other, [](const Value& a, const Value& b) {
    return select(is_nan(b), a, select(is_nan(a), b, maximum(a, b)));
  });
}
Tensor fmin(const Tensor& input, const Tensor& other) {
  return map_elements("fmin", result_type({input, other}), input, other, [](const Value& a, const Value& b) {
    return select(is_nan(b), a, select(is_nan(a), b, minimum(a, b)));
  });
}

Tensor clamp(const Tensor& input, const std::optional<Tensor>& min, const std::optional<Tensor>& max) {
  if (!is_recording()) return eagerly("clamp", &clamp, input, min, max);
  return operation("clamp", [&] {
    require<ValueError>(min || max, "expected at least one of min and max");
    require_real(input);
    const DType dtype = result_type({input, min.value_or(input), max.value_or(input)});
    const Value x = value_as(input, dtype);
    Value y = min ? bounded(x, *min, dtype, /*from_below=*/true) : x;
    if (max) y = bounded(y, *max, dtype, /*from_below=*/false);
    if (!min || !max || (bare_number(*min) && bare_number(*max))) return y;
    // Where the bounds meet, one operand takes the whole derivative.
    const Value low = value_as(*min, dtype);
    const Value high = value_as(*max, dtype);
    return select(equal(low, high), select(x < low, low, select(x > high, high, x)), y);
  });
}

Tensor clamp_min(const Tensor& input, const Tensor& min) {
  const ErrorContext context("clamp_min");
  return clamp(input, min);
}

Tensor clamp_max(const Tensor& input, const Tensor& max) {
  const ErrorContext context("clamp_max");
  return clamp(input, std::nullopt, max);
}

Tensor nan_to_num(const Tensor& input, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  if (!is_recording()) return eagerly("nan_to_num", &nan_to_num, input, nan, posinf, neginf);
  return operation("nan_to_num", [&] {
    const Value x = value_of(input);
    if (!is_inexact(x.dtype())) return x;
    const double largest = largest_finite(real_dtype(x.dtype()));
    auto replaced = [&](const Value& part) {
      const Value number = where(is_nan(part), nan.value_or(0), part);
      const Value below = where(equal(part, kInfinity), posinf.value_or(largest), number);
      return where(equal(part, -kInfinity), neginf.value_or(-largest), below);
    };
    return is_complex(x.dtype()) ? complex(replaced(real(x)), replaced(imag(x))) : replaced(x);
  });
}

namespace {

Tensor isreal(const Tensor& input) {
  return classify("isreal", input, [](const Value& x) { return equal(imag(x), 0); });
}

const registry::Family kComparison(
    "Comparisons, logic and choices",
    {
        {"eq(input, other)", &eq, kInPlace},
        {"ne|not_equal(input, other)", &ne, kInPlace},
        {"lt|less(input, other)", &lt, kInPlace},
        {"le|less_equal(input, other)", &le, kInPlace},
        {"gt|greater(input, other)", &gt, kInPlace},
        {"ge|greater_equal(input, other)", &ge, kInPlace},
        {"isnan(input)", &isnan},
        {"isinf(input)", &isinf},
        {"isposinf(input)", &isposinf},
        {"isneginf(input)", &isneginf},
        {"isfinite(input)", &isfinite},
        {"isreal(input)", &isreal},
        {"isclose(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)", &isclose},
        {"allclose(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)", &allclose},
        {"equal(input, other)", &equal},
        {"logical_not(input)", &logical_not, kInPlace},
        {"logical_and(input, other)", &logical_and, kInPlace},
        {"logical_or(input, other)", &logical_or, kInPlace},
        {"logical_xor(input, other)", &logical_xor, kInPlace},
        {"bitwise_not(input)", &bitwise_not, kInPlace},
        {"bitwise_and(input, other)", &bitwise_and, kInPlace},
        {"bitwise_or(input, other)", &bitwise_or, kInPlace},
        {"bitwise_xor(input, other)", &bitwise_xor, kInPlace},
        {"bitwise_left_shift(input, other)", &bitwise_left_shift, kInPlace},
        {"bitwise_right_shift(input, other)", &bitwise_right_shift, kInPlace},
        {"where(condition, input, other)", &where},
        {"where(condition)", [](const Tensor& condition) { return unbind(nonzero(atleast_1d(condition)), 1); }},
        {"masked_fill(input, mask, value)", &masked_fill, kInPlace},
        {"maximum(input, other)", &maximum},
        {"minimum(input, other)", &minimum},
        {"fmax(input, other)", &fmax},
        {"fmin(input, other)", &fmin},
        {"clamp|clip(input, min=None, max=None)", &clamp, kInPlace},
        {"clamp_min(input, min)", &clamp_min, kInPlace},
        {"clamp_max(input, max)", &clamp_max, kInPlace},
        {"nan_to_num(input, nan=0.0, posinf=None, neginf=None)", &nan_to_num, kInPlace},
    });

}  // namespace
}  // namespace plait
