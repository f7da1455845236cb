// The elementwise functions that ONNX lacks, or ONNX Runtime lacks in float64. Each stays within a few units in the
// last place of its dtype; erfc loses about x² units, as its argument's rounding does.

#include <cmath>
#include <numbers>
#include <unordered_map>

#include "onnx/decompose.h"
#include "primitives/builder.h"

namespace plait::onnx {
namespace {

using namespace ir;
using std::numbers::pi;

/// ONNX Runtime's `Where` loses the sign of a zero, and a product does not.
Value with_sign_of(const Value& magnitude, const Value& x) {
  return magnitude * select((x < 0) | (1 / x < 0), -1, literal(1, x.dtype()));
}

/// Kahan's: the rounding errors of exp and log cancel.
Value exp_minus_one(const Value& x) {
  const Value u = exp(x);
  return select(equal(u, 1), x, select(abs(x) > 1, u - 1, (u - 1) * x / log(u)));
}

Value log_one_plus(const Value& x) {
  const Value u = 1 + x;
  return select(equal(u, 1), x, select(x > 1, log(u), log(u) * x / (u - 1)));
}

/// exp(|x|) / 2, which overflows no sooner than it has to.
Value half_exp(const Value& x) {
  const Value root = exp(abs(x) * 0.5);
  return root * 0.5 * root;
}

Value hyperbolic_sine(const Value& x) {
  const Value t = expm1(abs(x));
  return with_sign_of(select(abs(x) > 20, half_exp(x), (t + t / (t + 1)) * 0.5), x);
}

/// Beyond this, 1 is lost beside a square.
constexpr double kHuge = 1e9;

Value area_sine(const Value& x) {
  const Value a = abs(x);
  return with_sign_of(select(a > kHuge, log(a) + std::numbers::ln2, log1p(a + a * a / (1 + sqrt(1 + a * a)))), x);
}

Value area_cosine(const Value& x) {
  const Value t = x - 1;
  return select(x > kHuge, log(x) + std::numbers::ln2, log1p(t + sqrt(t) * sqrt(t + 2)));
}

/// For t in [0, 1]. In float64, one step of Newton's method triples the digits of float32's result.
Value small_arc_tangent(const Value& t) {
  if (t.dtype() == float32) return atan(t);
  const Value y = convert(atan(convert(t, float32)), float64);
  return y - (sin(y) - t * cos(y)) / (cos(y) + t * sin(y));
}

Value angle(const Value& y, const Value& x) {
  const Value a = abs(y);
  const Value b = abs(x);
  // Equal magnitudes may be two zeros or two infinities.
  const Value ratio = select(equal(a, b), sign(a), select(a > b, b / a, a / b));
  const Value octant = small_arc_tangent(ratio);
  const Value quadrant = select(a > b, pi / 2 - octant, octant);
  return with_sign_of(select((x < 0) | (1 / x < 0), pi - quadrant, quadrant), y);
}

Value other_leg(const Value& x) { return sqrt((1 - x) * (1 + x)); }

/// (1 + 2x) exp(x²) erfc(x) is smooth in (x - 3.75) / (x + 3.75), so a short Chebyshev series holds it (Shepherd and
/// Laframboise, 1981). The coefficients are interpolated here, in extended precision.
Value complementary_error(const Value& x) {
  constexpr long double kCentre = 3.75;
  constexpr long double kUnderflow = 28;
  constexpr long double kStretch = (kUnderflow + kCentre) / kUnderflow;
  const int terms = x.dtype() == float32 ? 11 : 24;
  std::vector<long double> coefficients(terms);
  for (int node = 0; node < terms; ++node) {
    const long double phase = std::numbers::pi_v<long double> * (node + 0.5L) / terms;
    const long double share = (std::cos(phase) + 1) / (2 * kStretch);
    const long double at = kCentre * share / (1 - share);
    const long double smooth = (1 + 2 * at) * std::exp(at * at) * std::erfc(at);
    for (int k = 0; k < terms; ++k) coefficients[k] += smooth * std::cos(k * phase) * (k == 0 ? 1 : 2) / terms;
  }

  const Value a = minimum(abs(x), kUnderflow);
  const Value t = a / (a + kCentre) * (2 * kStretch) - 1;
  const Value twice = t + t;
  Value next = literal(coefficients.back(), x.dtype());
  Value after = literal(0, x.dtype());
  for (int k = terms - 2; k > 0; --k) after = std::exchange(next, twice * next + (coefficients[k] - after));
  const Value tail = (t * next + (coefficients[0] - after)) / (1 + 2 * a) * exp(-(a * a));
  return select(x < 0, 2 - tail, tail);
}

/// Taylor's series, where 1 - erfc would cancel.
Value error_function(const Value& x) {
  constexpr int kTerms = 13;
  const Value square = x * x;
  Value series = literal(0, x.dtype());
  for (int k = kTerms - 1; k >= 0; --k) series = 1 / (std::tgamma(k + 1) * (2 * k + 1)) - square * series;
  return select(abs(x) < 0.5, x * series * (2 * std::numbers::inv_sqrtpi), with_sign_of(1 - erfc(abs(x)), x));
}

/// ONNX Runtime takes integer powers in floating point.
Value integer_power(const Value& base, const Value& exponent) {
  const auto square = [](const Value&, const Values& x) {
    return Values{select(equal(x[2] & 1, 1), x[0] * x[1], x[0]), x[1] * x[1], shift_right(x[2], 1)};
  };
  const Value power = repeat(8 * itemsize(base.dtype()), {full_like(base, 1), base, exponent}, square)[0];
  return select((exponent < 0) & not_equal(abs(base), 1), 0, power);
}

/// Philox 4x32-10 (Salmon et al., 2011), with each 32-bit word in an int64.
Value random_bits(const Value& key, const Value& counter) {
  const auto low = [](const Value& x) { return x & int64_t{0xffffffff}; };
  const auto high = [&](const Value& x) { return low(shift_right(x, 32)); };
  Values k{low(key), high(key)};
  Values c{low(counter), high(counter), full_like(key, 0), full_like(key, 0)};
  for (int round = 0; round < 10; ++round) {
    const Value first = c[0] * int64_t{0xD2511F53};
    const Value second = c[2] * int64_t{0xCD9E8D57};
    c = {high(second) ^ c[1] ^ k[0], low(second), high(first) ^ c[3] ^ k[1], low(first)};
    k = {low(k[0] + int64_t{0x9E3779B9}), low(k[1] + int64_t{0xBB67AE85})};
  }
  return c[0] | shift_left(c[1], 32);
}

/// ONNX Runtime drops an operation whose constant is neutral once it is rounded to float32.
Values with_visible_constant(const Node& node) {
  const bool adds = node.is(kAdd) || node.is(kSub);
  if (!adds && !node.is(kMul) && !node.is(kDiv)) return {};
  const double neutral = adds ? 0 : 1;
  for (const int at : {1, 0}) {
    const Value& x = node.input(1 - at);
    const double constant = uniform_value(node.input(at)).value_or(neutral).to_double();
    if (constant == neutral || static_cast<float>(constant) != neutral || uniform_value(x)) continue;
    if (node.is(kAdd)) return {constant - -x};
    if (node.is(kMul)) return {x * (constant / 2) * 2};
    if (at == 1) return {adds ? -constant - -x : x / (constant * 2) * 2};
  }
  return {};
}

using Rules = std::unordered_map<const Primitive*, Value (*)(const Value&, const Value&)>;
using X = const Value&;

const Rules& rules_for_any_dtype() {
  static const Rules rules{
      {&kExpm1, [](X x, X) { return exp_minus_one(x); }},
      {&kLog1p, [](X x, X) { return log_one_plus(x); }},
      // ONNX Runtime's `Sigmoid` is accurate only in absolute terms.
      {&kLogistic, [](X x, X) { return 1 / (1 + exp(-x)); }},
      {&kErfc, [](X x, X) { return complementary_error(x); }},
      {&kAtan2, angle},
      {&kCopysign, [](X x, X y) { return with_sign_of(abs(x), y); }},
      {&kSign, [](X x, X) { return convert(x > 0, x.dtype()) - convert(x < 0, x.dtype()); }},
      {&kNotEqual, [](X x, X y) { return ~equal(x, y); }},
      {&kPhilox, random_bits},
  };
  return rules;
}

const Rules& rules_for_float64() {
  static const Rules rules{
      {&kTan, [](X x, X) { return sin(x) / cos(x); }},
      {&kAsin, [](X x, X) { return atan2(x, other_leg(x)); }},
      {&kAcos, [](X x, X) { return atan2(other_leg(x), x); }},
      {&kAtan, [](X x, X) { return atan2(x, 1); }},
      {&kSinh, [](X x, X) { return hyperbolic_sine(x); }},
      {&kCosh, [](X x, X) { return half_exp(x) + 0.25 / half_exp(x); }},
      {&kAsinh, [](X x, X) { return area_sine(x); }},
      {&kAcosh, [](X x, X) { return area_cosine(x); }},
      {&kAtanh, [](X x, X) { return with_sign_of(log1p(2 * abs(x) / (1 - abs(x))) * 0.5, x); }},
      {&kErf, [](X x, X) { return error_function(x); }},
  };
  return rules;
}

const Rules& rules_for_integers() {
  static const Rules rules{
      {&kRem, [](X x, X y) { return select(equal(y, 0), 0, x - x / y * y); }},
      {&kPow, integer_power},
  };
  return rules;
}

}  // namespace

Values decompose_math(const Node& node) {
  if (!node.primitive().elementwise) return {};
  const Value& x = node.input(0);
  const auto by = [&](const Rules& rules) {
    const auto rule = rules.find(&node.primitive());
    return rule == rules.end() ? Values() : Values{rule->second(x, node.inputs().back())};
  };
  if (Values result = by(rules_for_any_dtype()); !result.empty()) return result;
  if (x.dtype() == float64) {
    if (Values result = with_visible_constant(node); !result.empty()) return result;
  }
  return x.dtype() == float64 ? by(rules_for_float64()) : is_integer(x.dtype()) ? by(rules_for_integers()) : Values();
}

}  // namespace plait::onnx
