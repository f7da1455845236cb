// The gamma function and its family.

#include "ops/pure.h"
#include "ops/special/support.h"

namespace plait {
namespace {

using namespace approximation;

Value integer_power(const Value& x, int64_t n) {
  if (n == 1) return x;
  const Value root = integer_power(x, n / 2);
  return n % 2 == 0 ? root * root : root * root * x;
}

// Reflection brings the argument to 1/2 or more, the recurrence Γ(z + 1) = z Γ(z) moves
// it on by `kShift`, and there Stirling's series holds.

constexpr int kShift = 10;
/// The factorials of higher orders overflow.
constexpr int64_t kHighestOrder = 150;
/// B(2), B(4), B(6)...
constexpr std::array kBernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

/// The series in 1 / w² of the `n`th derivative of log Γ(w): B(2k) (2k + n - 2)! / (2k)!, from k = 1 on.
Coefficients stirling_series(int64_t n) {
  Coefficients terms(kBernoulli.begin(), kBernoulli.end());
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
  // One logarithm serves the recurrence and the reflection. The scale keeps a tiny sine from underflowing.
  constexpr double kScale = 0x1p22;
  const Value divisor = select(is_near, rising, 1);
  const Value sine = abs(sin(pi * (x - round(x))));
  const Value y = select(reflects, std::log(pi * kScale) - stirling, stirling) -
                  log(select(reflects, sine * (kScale / divisor), divisor));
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
  auto body = [tail](const Values& in) { return Values{incomplete_gamma_approximation(in[0], in[1], tail)}; };
  auto jvp = [tail](const Values& in, const Values& /*out*/, const Values& t) {
    require<NotImplementedError>(!t[0], "the incomplete gamma function has no derivative by its first argument");
    const Value density = where(in[1] > 0, gamma_kernel(in[0], in[1]) / in[1], pow(in[1], in[0] - 1));
    return Values{t[1] * (tail == Tail::lower ? density : -density)};
  };
  return in_double_precision(name, input, other, [&](const Value& a, const Value& x) {
    return ir::custom_call(body, {a, x}, {.name = "igamma", .jvp = jvp})[0];
  });
}

/// ζ(s, q) for a positive q: `kShift` terms of the series, and the Euler-Maclaurin formula for the rest.
Value zeta_series(const Value& s, const Value& q) {
  const Value w = q + kShift;
  const Value power = pow(w, -s);
  Value total = power * w / (s - 1) + power / 2;
  Value term = power * s / (2 * w);
  for (int k = 1; k <= std::ssize(kBernoulli); ++k) {
    total = total + term * kBernoulli[k - 1];
    term = term * ((s + (2 * k - 1)) / w) * ((s + 2 * k) / w) / ((2 * k + 1) * (2 * k + 2));
  }
  for (int k = kShift - 1; k >= 0; --k) total = total + pow(q + k, -s);
  return total;
}

/// The terms with negative bases, which exist for a whole s only, are themselves the difference of two series.
Value hurwitz_zeta(const Value& s, const Value& q) {
  const Value reflects = q < 0;
  const Value fraction = q - floor(q);
  const Value nearest = zeta_series(s, select(reflects, 1 - fraction, 1));
  const Value negative_terms = nearest - zeta_series(s, select(reflects, 1 - q, 1));
  const Value parity = pow(select(reflects, ir::full_like(q, -1), 1), s);
  const Value total = zeta_series(s, select(reflects, fraction, q)) + parity * negative_terms;
  const Value is_pole = equal(s, 1) | ((q <= 0) & equal(q, floor(q)));
  return select(s < 1, kNaN, select(is_pole, kInfinity, total));
}

}  // namespace

Tensor lgamma(const Tensor& input) {
  if (!is_recording()) return eagerly("lgamma", &lgamma, input);
  return in_double_precision("lgamma", input, log_gamma);
}

Tensor digamma(const Tensor& input) {
  if (!is_recording()) return eagerly("digamma", &digamma, input);
  return in_double_precision("digamma", input, [](const Value& x) { return polygamma_of(0, x); });
}

Tensor polygamma(int64_t n, const Tensor& input) {
  return in_double_precision("polygamma", input, [n](const Value& x) { return polygamma_of(n, x); });
}

Tensor igamma(const Tensor& input, const Tensor& other) {
  return incomplete_gamma("igamma", input, other, Tail::lower);
}
Tensor igammac(const Tensor& input, const Tensor& other) {
  return incomplete_gamma("igammac", input, other, Tail::upper);
}

Tensor special::zeta(const Tensor& input, const Tensor& other) {
  return in_double_precision("special.zeta", input, other, hurwitz_zeta);
}

namespace {

Tensor polygamma_method(const Tensor& input, int64_t n) { return polygamma(n, input); }

const registry::Family kGamma("Special functions", {
                                                       {"lgamma(input)", &lgamma, kInPlace},
                                                       {"special.gammaln(input)", &lgamma},
                                                       {"digamma(input)", &digamma, kInPlace},
                                                       {"special.digamma|special.psi(input)", &digamma},
                                                       {"polygamma|special.polygamma(n, input)", &polygamma},
                                                       {"polygamma(input, n)", &polygamma_method},
                                                       {"igamma|special.gammainc(input, other)", &igamma},
                                                       {"igammac|special.gammaincc(input, other)", &igammac},
                                                       {"special.zeta(input, other)", &special::zeta},
                                                   });

}  // namespace
}  // namespace plait
