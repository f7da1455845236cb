#include "cpu/codegen/math.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "cpu/codegen/exponents.h"
#include "cpu/codegen/external.h"
#include "cpu/codegen/polynomial.h"
#include "cpu/jit/target.h"

namespace plait::cpu {
namespace {

using std::numbers::ln2;
using Exact = long double;

/// What differs between float32 and float64.
struct Precision {
  /// log(2) in two parts; the first has so few bits that its product with an exponent is exact.
  std::array<double, 2> ln2_parts;
  std::array<double, 3> half_pi_parts;
  /// Beyond these magnitudes: exp(x) is 0 or infinite; exp(-x) vanishes beside 1; 1 vanishes beside x^2; the parts of
  /// pi / 2 no longer reduce x accurately.
  double exp_limit, saturation, huge, widest_angle;
  /// What is left of each function after its leading terms, to under half an ULP.
  Polynomial exp, atanh, sin, cos;
};

Polynomial exp_tail(int terms, double widest = ln2 / 2) {
  auto tail = [](Exact r) { return std::abs(r) < 1e-9 ? 0.5L : (std::expm1(r) - r) / (r * r); };
  return interpolate(tail, -widest, widest, terms);
}

/// These three are polynomials in the square of the argument.
Polynomial atanh_tail(int terms) {
  return interpolate([](Exact z) { return 2 * (std::atanh(std::sqrt(z)) / std::sqrt(z) - 1) / z; }, 0, 0.04, terms);
}

Polynomial sin_tail(int terms) {
  return interpolate([](Exact z) { return (std::sin(std::sqrt(z)) / std::sqrt(z) - 1) / z; }, 0, 0.63, terms);
}

Polynomial cos_tail(int terms) {
  return interpolate([](Exact z) { return -2 * std::pow(std::sin(std::sqrt(z) / 2), 2) / z; }, 0, 0.63, terms);
}

const Precision& precision_of(Reg x) {
  static const auto* const precisions =
      new std::array{// Threads may outlive static objects.
                     Precision{{0x1.62e4p-1, 0x1.7f7d1cf79abcap-20},
                               {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50},
                               105,
                               19,
                               0x1p12,
                               0x1p16,
                               exp_tail(5),
                               atanh_tail(3),
                               sin_tail(3),
                               cos_tail(4)},
                     Precision{{0x1.62e42feep-1, 0x1.a39ef35793c76p-33},
                               {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
                               746,
                               40,
                               0x1p28,
                               0x1p30,
                               exp_tail(10),
                               atanh_tail(8),
                               sin_tail(6),
                               cos_tail(7)}};
  return (*precisions)[x.dtype == float32 ? 0 : 1];
}

/// exp(x) = 2^n (1 + excess).
struct Exponential {
  /// A `coarse` one has the error that rounding x would cause, which a function that saturates does not pass on.
  enum class Reduction : uint8_t { exact, coarse };

  Rounded n;
  Reg excess;

  explicit Exponential(Reg x, Reduction reduction = Reduction::exact) : n(x * std::numbers::log2e) {
    const Precision& precision = precision_of(x);
    const auto [high, low] = precision.ln2_parts;
    const Reg r = reduction == Reduction::coarse ? x - n.value() * ln2 : (x - n.value() * high) - n.value() * low;
    excess = multiply_add(r * r, evaluate(precision.exp, r), r);
  }

  Reg whole() const { return scaled(excess + 1, n.value()); }
  Reg half() const { return scaled(excess + 1, n.value() - 1); }

  /// exp(x) - 1, where 2^n is a normal number.
  Reg minus_one() const {
    const Reg scale = n.power_of_two();
    return scale * excess + (scale - 1);
  }
};

/// exp(x), for |x| up to the limit.
Reg bounded_exp(Reg x) {
  if (!has_register_tables()) return Exponential(x).whole();
  // With n in sixteenths, so little remains of x that a short polynomial does.
  constexpr double kUnit = 1.0 / kTableEntries;
  Table fractional_powers{};
  for (int i = 0; i < kTableEntries; ++i) fractional_powers[i] = std::exp2(i * kUnit);
  const Rounded n(x * std::numbers::log2e, kUnit);
  const auto [high, low] = precision_of(x).ln2_parts;
  const Reg r = multiply_add(n.value(), -low, multiply_add(n.value(), -high, x));
  const Reg tail = evaluate(exp_tail(x.dtype == float32 ? 2 : 6, kUnit * ln2 / 2), r);
  const Reg power = n.look_up(fractional_powers);
  return scaled(multiply_add(power * r, multiply_add(tail, r, 1), power), n.value());
}

/// sin(|x| + quarter_turns pi / 2), for |x| up to the widest angle.
Reg turned_sine(Reg x, int quarter_turns) {
  const Precision& precision = precision_of(x);
  const Rounded n(abs(x) * (2 / std::numbers::pi));
  Reg r = abs(x);
  for (double part : precision.half_pi_parts) r = multiply_add(n.value(), -part, r);
  const Reg z = r * r;
  const Reg sine = multiply_add(r * z, evaluate(precision.sin, z), r);
  const Reg cosine = multiply_add(z, evaluate(precision.cos, z), 1);

  const Reg quadrant = n.low_bits() + quarter_turns;
  const Reg magnitude = select(equal(quadrant & 1, 0), sine, cosine);
  return select(equal(quadrant & 2, 0), magnitude, -magnitude);
}

/// `near`, with SLEEF's function `name` in the lanes whose angle is too wide for it.
Reg with_wide_angles(Reg near, std::string_view name, Reg x) {
  // Without a fused multiply-add the reduction is not exact for any angle.
  if (!target().has_fma) return call_sleef(name, "u35", {x});
  const Reg is_wide = abs(x) > precision_of(x).widest_angle;
  auto mended = [&] { return Regs{select(is_wide, call_sleef(name, "u35", {x}), near)}; };
  return x.emitter->branch(any(is_wide), mended, [&] { return Regs{near}; }, Emitter::Likelihood::rare)[0];
}

/// A series in x^2 below 1, and above it 1 - exp(-x^2) q(t), where t = (|x| - 3) / (|x| + 3) makes q nearly straight.
Reg double_erf(Reg x) {
  const Polynomial series = interpolate([](Exact z) { return std::erf(std::sqrt(z)) / std::sqrt(z) - 1; }, 0, 1, 12);
  auto scaled_complement = [](Exact t) {
    const Exact a = 3 * (1 + t) / (1 - t);
    return std::erfc(a) * std::exp(a * a);
  };
  const Reg a = at_most(abs(x), 6);
  const Reg q = evaluate(interpolate(scaled_complement, -0.5L, 1 / 3.0L, 15), (a - 3) / (a + 3));
  const Reg far = 1 - Exponential(-a * a, Exponential::Reduction::coarse).whole() * q;
  return copysign(select(a < 1, multiply_add(a, evaluate(series, a * a), a), far), x);
}

/// log(1 + small), or where `x` is huge, log(2 x).
Reg inverse_hyperbolic(Reg x, Reg small) {
  const Reg is_huge = x > precision_of(x).huge;
  const Reg logarithm = log1p(select(is_huge, x - 1, small));
  return select(is_huge, logarithm + ln2, logarithm);
}

}  // namespace

Reg exp(Reg x) {
  const double limit = precision_of(x).exp_limit;
  return bounded_exp(at_most(at_least(x, -limit), limit));
}

Reg expm1(Reg x) {
  const Precision& precision = precision_of(x);
  const Exponential exponential(at_most(at_least(x, -precision.saturation), precision.exp_limit));
  return select(x > precision.saturation, exponential.whole(), copysign(exponential.minus_one(), x));
}

Reg logistic(Reg x) {
  const Reg e = bounded_exp(at_least(-abs(x), -precision_of(x).exp_limit));
  return select(x < 0, e, 1) / (1 + e);
}

Reg log(Reg x) {
  const Precision& precision = precision_of(x);
  const auto [m, n] = Binade(x);
  // log(m) = 2 atanh(s) = f - s (f - 2 s^2 / 3 - 2 s^4 / 5 - ...), in which the exact f is the leading term.
  const Reg f = m - 1;
  const Reg s = f / (m + 1);
  const Reg z = s * s;
  return multiply_add(n, ln2, f - s * multiply_add(-z, evaluate(precision.atanh, z), f));
}

Reg log1p(Reg x) {
  // The correction is what rounding 1 + x lost, times the derivative.
  const Reg u = 1 + x;
  const Reg plain = log(u);
  const Reg is_finite = (u > 0) & (u < std::numeric_limits<double>::infinity());
  return select(is_finite, copysign(plain + (x - (u - 1)) / u, x), plain);
}

Reg erf(Reg x) {
  if (has_register_tables()) {
    const auto [end, terms] = x.dtype == float32 ? std::pair(4, 6) : std::pair(6, 14);
    return copysign(evaluate_in_pieces([](Exact a) { return std::erf(a); }, end, terms, at_most(abs(x), end)), x);
  }
  if (x.dtype == float64) return double_erf(x);
  // erf(a) = 1 - exp(a p(a)), where p is a minimax fit on [0, 4], weighted by its relative effect on the result.
  const Reg a = at_most(abs(x), 4);
  const Reg p = evaluate({-1.128379207e+00, -6.366164894e-01, -1.028144587e-01, 1.932184830e-02, -2.058952951e-04,
                          -1.251621488e-03, 3.809577140e-04, -4.070222911e-05},
                         a);
  return copysign(Exponential(a * p, Exponential::Reduction::coarse).minus_one(), x);
}

Reg sin(Reg x) { return with_wide_angles(turned_sine(x, 0) * copysign(1, x), "sin", x); }
Reg cos(Reg x) { return with_wide_angles(turned_sine(x, 1), "cos", x); }

Reg sinh(Reg x) {
  const Precision& precision = precision_of(x);
  const Exponential exponential(at_most(abs(x), precision.exp_limit));
  const Reg e = exponential.minus_one();
  return copysign(select(abs(x) > precision.saturation, exponential.half(), 0.5 * (e + e / (e + 1))), x);
}

Reg cosh(Reg x) {
  const Reg half = Exponential(at_most(abs(x), precision_of(x).exp_limit)).half();
  return half + 0.25 / half;
}

Reg tanh(Reg x) {
  const Reg e =
      Exponential(at_most(abs(x + x), precision_of(x).saturation), Exponential::Reduction::coarse).minus_one();
  return copysign(e / (e + 2), x);
}

Reg asinh(Reg x) {
  const Reg a = abs(x);
  return copysign(inverse_hyperbolic(a, a + a * a / (1 + sqrt(multiply_add(a, a, 1)))), x);
}

Reg acosh(Reg x) {
  const Reg t = x - 1;
  return inverse_hyperbolic(x, t + sqrt(t * select(t < 0, 1, x + 1)));
}

Reg fmod(Reg x, Reg y) {
  // A quotient of 26 bits times either half of the divisor is exact. Rounding may have made it one too large.
  const Reg a = cast(abs(x), float64), b = cast(abs(y), float64);
  const Reg quotient = floor(a / b);
  const Reg high = bitcast(bitcast(b, int64) & -(int64_t{1} << 27), float64);
  const Reg rest = a - quotient * high - quotient * (b - high);
  return x.emitter->branch(
      any(~((quotient < 0x1p26) & (abs(rest) <= b))), [&] { return Regs{call_libm("fmod", {x, y})}; },
      [&] { return Regs{copysign(cast(select(rest < 0, rest + b, rest), x.dtype), x)}; }, Emitter::Likelihood::rare)[0];
}

}  // namespace plait::cpu
