#include "plait/ops/special.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/define.h"
#include "ops/support.h"
#include "plait/ops/math.h"
#include "plait/ops/reduction.h"
#include "transforms/control_flow.h"
#include "transforms/custom_call.h"

namespace plait {
namespace {

using ir::Value;
using ir::Values;
using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;
/// A polynomial's coefficients, lowest order first.
using Coefficients = std::vector<double>;
using Rule = std::function<Value(const Value&)>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Tensor in_double_precision(std::string_view name, const Tensor& input, const Rule& rule) {
  return operation(name, [&] {
    require_real(input);
    return convert(rule(value_as(input, float64)), inexact_dtype(result_type({input})));
  });
}

/// `function(x)`, differentiated by its `slope(x, y)` and not through the approximation.
Value with_slope(const std::string& name, const Value& x, const Rule& function,
                 const std::function<Value(const Value& x, const Value& y)>& slope) {
  auto jvp = [slope](const Values& in, const Values& out, const Values& t) {
    return Values{t[0] * slope(in[0], out[0])};
  };
  return ir::custom_call([&](const Values& in) { return Values{function(in[0])}; }, {x}, {.name = name, .jvp = jvp})[0];
}

Value polynomial(const Value& x, const Coefficients& coefficients) {
  Value total = ir::full_like(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) total = total * x + coefficients[i];
  return total;
}

Value integer_power(const Value& x, int64_t n) {
  if (n == 1) return x;
  const Value root = integer_power(x, n / 2);
  return n % 2 == 0 ? root * root : root * root * x;
}

// The gamma function's family. Reflection brings the argument to 1/2 or more, the recurrence Γ(z + 1) = z Γ(z) moves
// it on by `kShift`, and there Stirling's series holds.

constexpr int kShift = 10;
/// The factorials of higher orders overflow.
constexpr int64_t kHighestOrder = 150;

/// The series in 1 / w² of the `n`th derivative of log Γ(w): B(2k) (2k + n - 2)! / (2k)!, from k = 1 on.
Coefficients stirling_series(int64_t n) {
  Coefficients terms = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510};
  for (int k = 1; k <= std::ssize(terms); ++k) {
    terms[k - 1] *= std::tgamma(static_cast<double>(n) + 2.0 * k - 1) / std::tgamma(2.0 * k + 1);
  }
  return terms;
}

/// The `n`th derivative of π cot(π x), as a polynomial in cot(π x).
Coefficients cotangent_derivative(int64_t n) {
  Coefficients current = {0, pi};
  for (int64_t order = 0; order < n; ++order) {
    Coefficients next(current.size() + 1);
    for (size_t i = 1; i < current.size(); ++i) {
      const double term = -pi * static_cast<double>(i) * current[i];
      next[i - 1] += term;
      next[i + 1] += term;
    }
    current = std::move(next);
  }
  return current;
}

/// At 0 the sign of the zero picks the side. Below it, as in PyTorch, `digamma` has no value.
Value pole(int64_t n, const Value& x) {
  const Value infinity = integer_power(-1 / x, n + 1);
  return select(equal(x, 0), infinity, n == 0 ? kNaN : n % 2 == 0 ? -kInfinity : kInfinity);
}

Value polygamma_approximation(int64_t n, const Value& x) {
  const Value reflects = x < 0.5;
  const Value z = select(reflects, 1 - x, x);
  const Value w = z + kShift;
  const Value r = 1 / w;
  const double factorial = std::tgamma(static_cast<double>(n) + 1);
  Value near = integer_power(r, n + 1) / 2;
  for (int k = kShift - 1; k >= 0; --k) near = near + integer_power(1 / (z + k), n + 1);
  const Value leading = n == 0 ? -log(w) : integer_power(r, n) * (factorial / static_cast<double>(n));
  const Value magnitude =
      leading + near * factorial + integer_power(r, n + 2) * polynomial(r * r, stirling_series(n + 1));

  const Value offset = x - round(x);  // It is exact, but loses the sign of a zero.
  const Value reflected = -magnitude - polynomial(1 / tan(pi * offset), cotangent_derivative(n));
  const Value y = select(reflects, reflected, n % 2 == 0 ? -magnitude : magnitude);
  return select(equal(offset, 0) & reflects, pole(n, x), y);
}

Value polygamma_of(int64_t n, const Value& x) {
  require<ValueError>(n >= 0 && n <= kHighestOrder, "expected an order in [0, {}], but got {}", kHighestOrder, n);
  return with_slope(
      "polygamma", x, [n](const Value& at) { return polygamma_approximation(n, at); },
      [n](const Value& at, const Value& /*y*/) { return polygamma_of(n + 1, at); });
}

Value log_gamma_approximation(const Value& x) {
  const Value reflects = x < 0.5;
  const Value z = select(reflects, 1 - x, x);
  const Value is_near = z < kShift;
  Value rising = z;
  for (int k = 1; k < kShift; ++k) rising = rising * (z + k);
  const Value w = select(is_near, z + kShift, z);
  const Value r = 1 / w;
  const Value stirling =
      (w - 0.5) * (log(w) - 1) + (std::log(2 * pi) - 1) / 2 + r * polynomial(r * r, stirling_series(0));
  const Value direct = stirling - log(select(is_near, rising, 1));
  const Value y = select(reflects, -log(abs(sin(pi * (x - round(x)))) / pi) - direct, direct);
  return select(equal(abs(x), kInfinity), kInfinity, select(equal(x, 1) | equal(x, 2), 0, y));
}

Value log_gamma(const Value& x) {
  return with_slope("lgamma", x, log_gamma_approximation,
                    [](const Value& at, const Value& /*y*/) { return polygamma_of(0, at); });
}

/// x^a exp(-x) / Γ(a).
Value gamma_kernel(const Value& a, const Value& x) { return exp(a * log(x) - x - log_gamma(a)); }

enum class Tail : uint8_t { lower, upper };

/// Each tail by the expansion that converges there: the power series of P below a + 1, and Legendre's continued
/// fraction for 1 - P above. Both take some sqrt(a) terms.
Value incomplete_gamma_approximation(const Value& a, const Value& x, Tail tail) {
  constexpr double kPrecision = 1e-15;
  const Value is_lower = x < a + 1;
  const Value is_regular = is_finite(a) & is_finite(x) & (a > 0) & (x > 0);
  // The fraction 1 / (b + a1 / (b1 + ...)) is summed as the differences of its convergents, which is Steed's method.
  const Value first = 1 / select(is_lower, a, x + 1 - a);
  auto is_open = [&](const Values& state) {
    return reduce(is_regular & (abs(state[1]) > kPrecision * abs(state[2])), range(x.rank()), ir::Combiner::max);
  };
  auto step = [&](const Values& state) {
    const Value k = state[0] + 1;
    const Value numerator = k * (a - k) * state[3];
    const Value ratio = 1 / (x + 1 - a + 2 * k + numerator);
    const Value term = state[1] * select(is_lower, x / (a + k), -numerator * ratio);
    return Values{k, term, state[2] + term, ratio};
  };
  const Value total = ir::while_loop(is_open, step, {ir::literal(0, float64), first, first, first})[2];
  const Value near_tail = select(is_regular, total * gamma_kernel(a, x), 0);
  const Value is_near = equal(is_lower & (a > 0), tail == Tail::lower);
  const Value is_defined = (a >= 0) & (x >= 0) & ((a > 0) | (x > 0)) & (is_finite(a) | is_finite(x));
  return select(is_defined, select(is_near, near_tail, 1 - near_tail), kNaN);
}

Tensor incomplete_gamma(std::string_view name, const Tensor& input, const Tensor& other, Tail tail) {
  return operation(name, [&] {
    require_real(input);
    require_real(other, "other");
    auto body = [tail](const Values& in) { return Values{incomplete_gamma_approximation(in[0], in[1], tail)}; };
    auto jvp = [tail](const Values& in, const Values& /*out*/, const Values& t) {
      require<NotImplementedError>(!t[0], "the incomplete gamma function has no derivative by its first argument");
      const Value density = where(in[1] > 0, gamma_kernel(in[0], in[1]) / in[1], pow(in[1], in[0] - 1));
      return Values{t[1] * (tail == Tail::lower ? density : -density)};
    };
    const Shape shape = broadcast_shapes(input.shape(), other.shape());
    const Values arguments{broadcast_to(value_as(input, float64), shape),
                           broadcast_to(value_as(other, float64), shape)};
    return convert(ir::custom_call(body, arguments, {.name = "igamma", .jvp = jvp})[0],
                   inexact_dtype(result_type({input, other})));
  });
}

// The error function's family.

/// The x with erf(x) = `inside` and erfc(x) = `outside`, both in [0, 1]: the smaller of the two has the digits.
Value inverse_erf(const Value& inside, const Value& outside) {
  // Hastings' formula (Abramowitz and Stegun, 26.2.23) is off by under 5e-4, and each of Halley's steps cubes that.
  const Value t = sqrt(2 * (std::numbers::ln2 - log(outside)));
  const Value quantile =
      t - polynomial(t, {2.515517, 0.802853, 0.010328}) / polynomial(t, {1, 1.432788, 0.189269, 0.001308});
  Value x = select(inside < 0.01, inside / (2 * inv_sqrtpi), quantile / sqrt2);
  for (int step = 0; step < 2; ++step) {
    const Value newton = select(inside < 0.5, erf(x) - inside, outside - erfc(x)) / (2 * inv_sqrtpi * exp(-(x * x)));
    x = x - newton / (1 + x * newton);
  }
  return select(equal(outside, 0), kInfinity, x);
}

Value scaled_erfc(const Value& x) {
  // Laplace's continued fraction takes over before the factors leave the range.
  constexpr double kFar = 6;
  const Value is_far = x > kFar;
  const Value near = select(is_far, 0, x);
  const Value far = select(is_far, x, kFar);
  Value fraction = far;
  for (int k = 14; k > 0; --k) fraction = far + (k / 2.0) / fraction;
  return select(is_far, inv_sqrtpi / fraction, exp(near * near) * erfc(near));
}

// Modified Bessel functions.

enum class Scaling : uint8_t { none, exponential };

/// The power series up to `kFar`, where all its terms are positive, and Hankel's expansion beyond.
Value modified_bessel(const Value& x, int order, Scaling scaling) {
  constexpr double kFar = 20;
  Coefficients power_series = {1};
  for (int k = 1; k <= 36; ++k) power_series.push_back(power_series.back() / (4.0 * k * (k + order)));
  Coefficients expansion = {1 / std::sqrt(2 * pi)};
  for (int k = 1; k <= 20; ++k)
    expansion.push_back(expansion.back() * ((2 * k - 1) * (2 * k - 1) - 4 * order * order) / (8.0 * k));

  const Value is_far = abs(x) > kFar;
  const Value near = select(is_far, 0, x);
  const Value far = select(is_far, abs(x), kFar);
  Value small = polynomial(near * near, power_series);
  Value large = polynomial(1 / far, expansion) / sqrt(far);
  if (order == 1) {
    small = small * near / 2;
    large = large * sign(x);
  }
  return scaling == Scaling::exponential ? select(is_far, large, small * exp(-abs(near)))
                                         : select(is_far, large * exp(far), small);
}

}  // namespace

Tensor lgamma(const Tensor& input) { return in_double_precision("lgamma", input, log_gamma); }

Tensor digamma(const Tensor& input) {
  return in_double_precision("digamma", input, [](const Value& x) { return polygamma_of(0, x); });
}

Tensor polygamma(int64_t n, const Tensor& input) {
  return in_double_precision("polygamma", input, [n](const Value& x) { return polygamma_of(n, x); });
}

Tensor erfinv(const Tensor& input) {
  return in_double_precision("erfinv", input, [](const Value& x) {
    return with_slope(
        "erfinv", x, [](const Value& at) { return copysign(inverse_erf(abs(at), 1 - abs(at)), at); },
        [](const Value& /*at*/, const Value& y) { return exp(y * y) / (2 * inv_sqrtpi); });
  });
}

Tensor igamma(const Tensor& input, const Tensor& other) {
  return incomplete_gamma("igamma", input, other, Tail::lower);
}
Tensor igammac(const Tensor& input, const Tensor& other) {
  return incomplete_gamma("igammac", input, other, Tail::upper);
}

Tensor i0(const Tensor& input) {
  return in_double_precision("i0", input, [](const Value& x) { return modified_bessel(x, 0, Scaling::none); });
}

namespace special {

Tensor erfcx(const Tensor& input) { return in_double_precision("special.erfcx", input, scaled_erfc); }

Tensor ndtr(const Tensor& input) {
  return in_double_precision("special.ndtr", input, [](const Value& x) { return erfc(x / -sqrt2) / 2; });
}

Tensor log_ndtr(const Tensor& input) {
  return in_double_precision("special.log_ndtr", input, [](const Value& x) {
    const Value in_tail = x < -1;
    const Value tail = select(in_tail, x, -1) / -sqrt2;
    const Value bulk = select(in_tail, 0, x) / sqrt2;
    return select(in_tail, log(scaled_erfc(tail) / 2) - tail * tail, log1p(erfc(bulk) / -2));
  });
}

Tensor ndtri(const Tensor& input) {
  return in_double_precision("special.ndtri", input, [](const Value& p) {
    auto quantile = [](const Value& at) {
      const Value centred = 2 * at - 1;
      return copysign(sqrt2 * inverse_erf(abs(centred), 2 * minimum(at, 1 - at)), centred);
    };
    return with_slope("ndtri", p, quantile,
                      [](const Value& /*at*/, const Value& y) { return exp(y * y / 2) * std::sqrt(2 * pi); });
  });
}

Tensor entr(const Tensor& input) {
  return in_double_precision("special.entr", input, [](const Value& x) {
    return with_slope(
        "entr", x, [](const Value& at) { return select(at < 0, -kInfinity, select(equal(at, 0), 0, -at * log(at))); },
        [](const Value& at, const Value& /*y*/) { return -1 - log(at); });
  });
}

Tensor i1(const Tensor& input) {
  return in_double_precision("special.i1", input, [](const Value& x) { return modified_bessel(x, 1, Scaling::none); });
}

Tensor i0e(const Tensor& input) {
  return in_double_precision("special.i0e", input,
                             [](const Value& x) { return modified_bessel(x, 0, Scaling::exponential); });
}

Tensor i1e(const Tensor& input) {
  return in_double_precision("special.i1e", input,
                             [](const Value& x) { return modified_bessel(x, 1, Scaling::exponential); });
}

}  // namespace special

namespace {

const registry::Family kSpecial("Special functions",
                                {
                                    {"lgamma(input)", &lgamma, kInPlace},
                                    {"digamma(input)", &digamma, kInPlace},
                                    {"polygamma|special.polygamma(n, input)", &polygamma},
                                    {"polygamma(input, n)",
                                     [](const Tensor& input, int64_t n) { return polygamma(n, input); }},
                                    {"erfinv(input)", &erfinv, kInPlace},
                                    {"i0(input)", &i0, kInPlace},
                                    {"igamma|special.gammainc(input, other)", &igamma},
                                    {"igammac|special.gammaincc(input, other)", &igammac},
                                    {"special.erfcx(input)", &special::erfcx},
                                    {"special.ndtr(input)", &special::ndtr},
                                    {"special.log_ndtr(input)", &special::log_ndtr},
                                    {"special.ndtri(input)", &special::ndtri},
                                    {"special.entr(input)", &special::entr},
                                    {"special.i1|special.modified_bessel_i1(input)", &special::i1},
                                    {"special.i0e(input)", &special::i0e},
                                    {"special.i1e(input)", &special::i1e},
                                    {"special.gammaln(input)", &lgamma},
                                    {"special.digamma|special.psi(input)", &digamma},
                                    {"special.erf(input)", &erf},
                                    {"special.erfc(input)", &erfc},
                                    {"special.erfinv(input)", &erfinv},
                                    {"special.expit(input)", &sigmoid},
                                    {"special.i0|special.modified_bessel_i0(input)", &i0},
                                    {"special.logit(input, eps=None)", &logit},
                                    {"special.logsumexp(input, dim, keepdim=False)", &logsumexp},
                                    {"special.xlogy(input, other)", &xlogy},
                                });

}  // namespace
}  // namespace plait
