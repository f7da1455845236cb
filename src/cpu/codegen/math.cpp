#include "cpu/codegen/math.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "core/axes.h"
#include "core/require.h"
#include "cpu/jit/target.h"

namespace plait::cpu {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Format {
  DType bits;
  int mantissa;
  int bias;
  /// log(2) in two parts; the first has so few bits that its product with an exponent is exact.
  double ln2_high, ln2_low;
  /// How many terms of each series reach half an ULP.
  int exp_terms, log_terms;
};

const Format& format_of(Reg x) {
  static constexpr Format kSingle{int32, 23, 127, 0x1.62e4p-1, 0x1.7f7d1cf79abcap-20, 7, 4};
  static constexpr Format kDouble{int64, 52, 1023, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33, 13, 10};
  return x.dtype == float32 ? kSingle : kDouble;
}

/// The polynomial with `coefficients`, lowest order first.
Reg horner(Reg x, const std::vector<double>& coefficients) {
  Reg sum = x.emitter->constant(coefficients.back(), x.dtype);
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

/// Adding this to a small number rounds it to an integer, and leaves that in the low bits of the sum.
double rounding_shift(const Format& format) { return std::ldexp(1.5, format.mantissa); }

/// 2^n, for the n that `shifted` holds in its low bits, if that is a normal number.
Reg power_of_two(Reg shifted) {
  const Format& format = format_of(shifted);
  return bitcast((bitcast(shifted, format.bits) + format.bias) << format.mantissa, shifted.dtype);
}

/// exp(x) = 2^n (1 + excess).
struct Exponential {
  /// n + rounding_shift.
  Reg shifted;
  Reg excess;

  explicit Exponential(Reg x) {
    const Format& format = format_of(x);
    shifted = x * std::numbers::log2e + rounding_shift(format);
    const Reg n = shifted - rounding_shift(format);
    const Reg r = (x - n * format.ln2_high) - n * format.ln2_low;
    std::vector<double> taylor = {0.5};
    for (int k = 3; k <= format.exp_terms; ++k) taylor.push_back(taylor.back() / k);
    excess = r + (r * r) * horner(r, taylor);
  }

  /// exp(x), in two factors so that a subnormal or barely finite result comes out right.
  Reg whole() const {
    const double shift = rounding_shift(format_of(shifted));
    const Reg half = (shifted - shift) * 0.5 + shift;
    const Reg first = power_of_two(half);
    return (excess * first + first) * power_of_two(shifted - (half - shift));
  }

  /// exp(x) - 1, where 2^n is a normal number.
  Reg minus_one() const {
    const Reg scale = power_of_two(shifted);
    return scale * excess + (scale - 1);
  }
};

/// Beyond this magnitude exp(x) is 0 or infinite.
double exp_limit(Reg x) { return x.dtype == float32 ? 105 : 746; }
/// Beyond this magnitude exp(-x) vanishes beside 1.
double saturation(Reg x) { return x.dtype == float32 ? 19 : 40; }

}  // namespace

Reg exp(Reg x) { return Exponential(at_most(at_least(x, -exp_limit(x)), exp_limit(x))).whole(); }

Reg expm1(Reg x) {
  const Exponential exponential(at_most(at_least(x, -saturation(x)), exp_limit(x)));
  return select(x > saturation(x), exponential.whole(), copysign(exponential.minus_one(), x));
}

Reg tanh(Reg x) {
  const Reg e = Exponential(at_most(abs(x + x), saturation(x))).minus_one();
  return copysign(e / (e + 2), x);
}

Reg logistic(Reg x) {
  const Reg e = Exponential(at_least(-abs(x), -exp_limit(x))).whole();
  return select(x < 0, e, 1) / (1 + e);
}

Reg log(Reg x) {
  const Format& format = format_of(x);
  const Reg subnormal = x < std::ldexp(1.0, 1 - format.bias);
  const Reg normal = select(subnormal, x * std::ldexp(1.0, format.mantissa), x);

  // x = 2^n m, with m in [sqrt(1/2), sqrt(2)). The offset carries into the exponent where the mantissa passes sqrt(2).
  auto bits_of = [&](double number) { return bitcast(x.emitter->constant(number, x.dtype), format.bits); };
  const Reg moved = bitcast(normal, format.bits) + (bits_of(1) - bits_of(std::numbers::sqrt2 / 2));
  const Reg m = bitcast((moved & ((int64_t{1} << format.mantissa) - 1)) + bits_of(std::numbers::sqrt2 / 2), x.dtype);
  const Reg shifted = bitcast(shift_right_logical(moved, format.mantissa) | bits_of(rounding_shift(format)), x.dtype);
  const Reg offset = x.emitter->constant(rounding_shift(format) + format.bias, x.dtype);
  const Reg n = shifted - select(subnormal, offset + format.mantissa, offset);

  // log(m) = 2 atanh(s) = f - s (f - 2 s^2 / 3 - 2 s^4 / 5 - ...), in which the exact f is the leading term.
  const Reg f = m - 1;
  const Reg s = f / (m + 1);
  const Reg s2 = s * s;
  std::vector<double> series;
  for (int k = 1; k <= format.log_terms; ++k) series.push_back(2.0 / (2 * k + 1));
  const Reg finite = n * format.ln2_high + (f - (s * (f - s2 * horner(s2, series)) - n * format.ln2_low));

  const Reg not_positive =
      select(equal(x, 0), x.emitter->constant(-kInfinity, x.dtype), std::numeric_limits<double>::quiet_NaN());
  return select(x > 0, select(x < kInfinity, finite, x), not_positive);
}

Reg log1p(Reg x) {
  // The correction is what rounding 1 + x lost, times the derivative.
  const Reg u = 1 + x;
  const Reg plain = log(u);
  return select((u > 0) & (u < kInfinity), copysign(plain + (x - (u - 1)) / u, x), plain);
}

Reg erf(Reg x) {
  if (x.dtype == float64) return call_sleef("erf", "u10", {x});
  // erf(a) = 1 - exp(-a p(a)), where p is a minimax fit on [0, 4], weighted by its relative effect on the result.
  const Reg a = at_most(abs(x), 4);
  const Reg p = horner(a, {1.128379207e+00, 6.366164894e-01, 1.028144587e-01, -1.932184830e-02, 2.058952951e-04,
                           1.251621488e-03, -3.809577140e-04, 4.070222911e-05});
  return copysign(Exponential(-a * p).minus_one(), x);
}

Regs lane_by_lane(const Regs& arguments, const std::function<Regs(const Regs&)>& function) {
  int64_t width = 1;
  for (Reg argument : arguments) width = std::max(width, argument.width);
  std::vector<Regs> lanes;
  for (int64_t i = 0; i < width; ++i) {
    Regs scalars;
    for (Reg argument : arguments) scalars.push_back(lane(argument, i));
    const Regs results = function(scalars);
    lanes.resize(results.size());
    for (size_t j = 0; j < results.size(); ++j) lanes[j].push_back(results[j]);
  }
  Regs results;
  for (const Regs& each : lanes) results.push_back(concatenate(each));
  return results;
}

Reg call_libm(std::string_view name, const Regs& arguments) {
  const std::string symbol = text("{}{}", name, arguments[0].dtype == float32 ? "f" : "");
  return lane_by_lane(arguments,
                      [&](const Regs& scalars) { return Regs{scalars[0].emitter->call(symbol, scalars)}; })[0];
}

Reg call_sleef(std::string_view name, std::string_view accuracy, const Regs& arguments) {
  const DType dtype = arguments[0].dtype;
  const int64_t width = std::max(arguments.front().width, arguments.back().width);
  const int64_t lanes = target().machine.lanes(dtype);
  const std::string symbol =
      text("Sleef_{}{}{}_{}{}", name, dtype == float32 ? "f" : "d", lanes, accuracy, target().sleef_suffix);
  Regs results;
  for (int64_t first = 0; first < width; first += lanes) {
    Ints indices = range(first, first + lanes);
    for (int64_t& index : indices) index = std::min(index, width - 1);
    Regs parts;
    for (Reg argument : arguments) parts.push_back(shuffle(argument, indices));
    results.push_back(parts[0].emitter->call(symbol, parts));
  }
  return shuffle(concatenate(results), range(width));
}

}  // namespace plait::cpu
