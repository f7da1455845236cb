#include "plait/ops/arithmetic.h"

#include "ops/define.h"
#include "ops/pure.h"
#include "ops/support.h"
#include "transforms/control_flow.h"

namespace plait {
namespace {

using ir::Value;

constexpr auto kBinary = overload<const Tensor&, const Tensor&>;

void require_number_dtype(DType dtype) {
  require<TypeError>(dtype != bool_, "expected numbers, but got bool; use the logical operators, or convert first");
}

/// Whether a remainder has to move by one divisor to take the divisor's sign.
Value opposes(const Value& rest, const Value& divisor) { return not_equal(rest, 0) & ((rest < 0) ^ (divisor < 0)); }

Value truncated_quotient(const Value& a, const Value& b) {
  const Value quotient = a / b;
  return is_integer(a.dtype()) ? quotient : copysign(floor(abs(quotient)), quotient);
}

/// Not floor(a / b): that quotient may already have been rounded up to an integer.
Value floored_quotient(const Value& a, const Value& b) {
  const Value rest = rem(a, b);
  const Value excess = convert(opposes(rest, b), a.dtype());
  if (is_integer(a.dtype())) return a / b - excess;
  const Value quotient = a / b;
  return detach(select(equal(b, 0), quotient, copysign(round((a - rest) / b - excess), quotient)));
}

Value floored_remainder(const Value& a, const Value& b) {
  const Value rest = rem(a, b);
  return select(opposes(rest, b), rest + b, rest);
}

/// A division that keeps integers whole, and so cannot take a zero integer divisor.
Tensor whole_division(std::string_view name, const Tensor& input, const Tensor& other, BinaryRule rule) {
  if (!is_recording()) return eagerly(name, &whole_division, name, input, other, rule);
  return operation(name, [&] {
    require_real(input);
    require_real(other, "other");
    const DType dtype = result_type({input, other});
    require_number_dtype(dtype);
    if (is_integer(dtype)) {
      ir::check(not_equal(value_as(other, dtype), 0), ir::Failure::zero_division, "integer division by zero");
    }
    return map_elements(name, dtype, input, other, rule);
  });
}

/// input + alpha * other, or minus.
Value shifted_by(const Tensor& input, const Tensor& other, Scalar alpha, bool subtract) {
  const DType dtype = result_type({input, other});
  require_factor(alpha, "alpha", dtype);
  const Value a = widened(input, dtype);
  const Value b = scaled(widened(other, dtype), alpha);
  return convert(subtract ? a - b : a + b, dtype);
}

/// Euclid's algorithm, on all elements at once.
Value greatest_common_divisor(const Value& a, const Value& b) {
  require<TypeError>(is_integer(a.dtype()), "expected integers, but got {}", a.dtype());
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  auto is_open = [&](const ir::Values& pair) {
    return reduce(not_equal(pair[1], 0), range(std::ssize(shape)), ir::Combiner::max);
  };
  auto step = [](const ir::Values& pair) {
    return ir::Values{select(equal(pair[1], 0), pair[0], pair[1]), rem(pair[0], pair[1])};
  };
  return abs(ir::while_loop(is_open, step, {broadcast_to(a, shape), broadcast_to(b, shape)})[0]);
}

}  // namespace

Tensor add(const Tensor& input, const Tensor& other, Scalar alpha) {
  const auto body = [](const Tensor& a, const Tensor& b, Scalar alpha) {
    return shifted_by(a, b, alpha, /*subtract=*/false);
  };
  return pure_operation("add", body, input, other, alpha);
}

Tensor sub(const Tensor& input, const Tensor& other, Scalar alpha) {
  const auto body = [](const Tensor& a, const Tensor& b, Scalar alpha) {
    require_number_dtype(a.dtype());
    require_number_dtype(b.dtype());
    return shifted_by(a, b, alpha, /*subtract=*/true);
  };
  return pure_operation("sub", body, input, other, alpha);
}

Tensor rsub(const Tensor& input, const Tensor& other, Scalar alpha) {
  const ErrorContext context("rsub");
  return sub(other, input, alpha);  // NOLINT(readability-suspicious-call-argument)
}

Tensor mul(const Tensor& input, const Tensor& other) {
  return map_elements("mul", result_type({input, other}), input, other,
                      [](const Value& a, const Value& b) { return a * b; });
}

Tensor div(const Tensor& input, const Tensor& other, std::optional<std::string_view> rounding_mode) {
  if (!rounding_mode) {
    return map_elements("div", inexact_dtype(result_type({input, other})), input, other,
                        [](const Value& a, const Value& b) { return a / b; });
  }
  const ErrorContext context("div");
  require<ValueError>(*rounding_mode == "trunc" || *rounding_mode == "floor",
                      "expected rounding_mode to be None, 'trunc' or 'floor', but got '{}'", *rounding_mode);
  return whole_division("div", input, other, *rounding_mode == "trunc" ? truncated_quotient : floored_quotient);
}

Tensor floor_divide(const Tensor& input, const Tensor& other) {
  return whole_division("floor_divide", input, other, floored_quotient);
}

Tensor remainder(const Tensor& input, const Tensor& other) {
  return whole_division("remainder", input, other, floored_remainder);
}

Tensor fmod(const Tensor& input, const Tensor& other) {
  return whole_division("fmod", input, other, [](const Value& a, const Value& b) { return rem(a, b); });
}

Tensor gcd(const Tensor& input, const Tensor& other) {
  return map_elements("gcd", result_type({input, other}), input, other, greatest_common_divisor);
}

Tensor lcm(const Tensor& input, const Tensor& other) {
  return map_elements("lcm", result_type({input, other}), input, other,
                      [](const Value& a, const Value& b) { return abs(a / greatest_common_divisor(a, b) * b); });
}

Tensor pow(const Tensor& input, const Tensor& exponent) {
  if (!is_recording()) return eagerly("pow", &pow, input, exponent);
  return operation("pow", [&] {
    const DType dtype = result_type({input, exponent});
    const Value base = widened(input, dtype);
    if (const std::optional<Scalar> number = bare_number(exponent)) {
      require<ValueError>(is_inexact(dtype) || number->to_int() >= 0,
                          "cannot raise integers to the negative power {}; convert them to a floating dtype", *number);
      if (number->to_complex() == 2.0) return convert(base * base, dtype);
      if (number->to_complex() == 0.5) return convert(sqrt(base), dtype);
    }
    if (dtype == bool_) return base | ~value_as(exponent, bool_);
    return convert(pow(base, widened(exponent, dtype)), dtype);
  });
}

Tensor float_power(const Tensor& input, const Tensor& exponent) {
  return map_elements("float_power", promote_types(result_type({input, exponent}), float64), input, exponent,
                      [](const Value& a, const Value& b) { return pow(a, b); });
}

Tensor neg(const Tensor& input) {
  return map_elements("neg", result_type({input}), input, [](const Value& x) {
    require_number_dtype(x.dtype());
    return -x;
  });
}

Tensor square(const Tensor& input) {
  return map_elements("square", result_type({input, 2}), input, [](const Value& x) { return x * x; });
}

Tensor reciprocal(const Tensor& input) {
  return map_elements("reciprocal", inexact_dtype(result_type({input})), input, [](const Value& x) { return 1 / x; });
}

Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2, Scalar value) {
  if (!is_recording()) return eagerly("addcmul", &addcmul, input, tensor1, tensor2, value);
  return operation("addcmul", [&] {
    const DType dtype = result_type({input, tensor1, tensor2});
    require_number_dtype(dtype);
    const Value term = scaled(widened(tensor1, dtype), value) * widened(tensor2, dtype);
    return convert(widened(input, dtype) + term, dtype);
  });
}

Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2, Scalar value) {
  if (!is_recording()) return eagerly("addcdiv", &addcdiv, input, tensor1, tensor2, value);
  return operation("addcdiv", [&] {
    require<TypeError>(is_inexact(result_type({tensor1, tensor2})),
                       "expected tensor1 or tensor2 to be floating or complex, but got {} and {}", tensor1.dtype(),
                       tensor2.dtype());
    const DType dtype = result_type({input, tensor1, tensor2});
    const Value term = scaled(widened(tensor1, dtype), value) / widened(tensor2, dtype);
    return convert(widened(input, dtype) + term, dtype);
  });
}

Tensor lerp(const Tensor& input, const Tensor& end, const Tensor& weight) {
  if (!is_recording()) return eagerly("lerp", &lerp, input, end, weight);
  return operation("lerp", [&] {
    require_inexact(input);
    require_same_dtype(input, "input", end, "end");
    if (weight.dim() > 0) require_same_dtype(input, "input", weight, "weight");
    const DType dtype = result_type({input, end, weight});
    const Value from = widened(input, dtype);
    const Value to = widened(end, dtype);
    const Value part = widened(weight, dtype);
    const Value near_start = abs(part) < 0.5;
    return convert(select(near_start, from, to) + select(near_start, part, part - 1) * (to - from), dtype);
  });
}

Tensor operator-(const Tensor& input) { return neg(input); }
Tensor operator+(const Tensor& input, const Tensor& other) { return add(input, other); }
Tensor operator-(const Tensor& input, const Tensor& other) { return sub(input, other); }
Tensor operator*(const Tensor& input, const Tensor& other) { return mul(input, other); }
Tensor operator/(const Tensor& input, const Tensor& other) { return div(input, other); }
Tensor operator%(const Tensor& input, const Tensor& other) { return remainder(input, other); }

Tensor operator+=(const Tensor& input, const Tensor& other) {
  return eagerly_into(input, "add_", kBinary(&operator+), input, other);
}
Tensor operator-=(const Tensor& input, const Tensor& other) {
  return eagerly_into(input, "sub_", kBinary(&operator-), input, other);
}
Tensor operator*=(const Tensor& input, const Tensor& other) {
  return eagerly_into(input, "mul_", kBinary(&operator*), input, other);
}
Tensor operator/=(const Tensor& input, const Tensor& other) {
  return eagerly_into(input, "div_", kBinary(&operator/), input, other);
}

namespace {

Tensor positive(const Tensor& input) {
  require_number_dtype(input.dtype());
  return input;
}

const registry::Family kArithmetic("Arithmetic",
                                   {
                                       {"add(input, other, *, alpha=1)", &add, kInPlace},
                                       {"sub|subtract(input, other, *, alpha=1)", &sub, kInPlace},
                                       {"rsub(input, other, alpha=1)", &rsub},
                                       {"mul|multiply(input, other)", &mul, kInPlace},
                                       {"div|divide(input, other, *, rounding_mode=None)", &div, kInPlace},
                                       {"true_divide(input, other)",
                                        [](const Tensor& input, const Tensor& other) { return div(input, other); },
                                        kInPlace},
                                       {"floor_divide(input, other)", &floor_divide, kInPlace},
                                       {"remainder(input, other)", &remainder, kInPlace},
                                       {"fmod(input, other)", &fmod, kInPlace},
                                       {"gcd(input, other)", &gcd, kInPlace},
                                       {"lcm(input, other)", &lcm, kInPlace},
                                       {"pow(input, exponent)", &pow, kInPlace},
                                       {"float_power(input, exponent)", &float_power, kInPlace},
                                       {"neg|negative(input)", &neg, kInPlace},
                                       {"positive(input)", &positive},
                                       {"square(input)", &square, kInPlace},
                                       {"reciprocal(input)", &reciprocal, kInPlace},
                                       {"addcmul(input, tensor1, tensor2, *, value=1)", &addcmul, kInPlace},
                                       {"addcdiv(input, tensor1, tensor2, *, value=1)", &addcdiv, kInPlace},
                                       {"lerp(input, end, weight)", &lerp, kInPlace},
                                   });

}  // namespace
}  // namespace plait
