// The error function's family, the normal distribution, and entropy.

#include "ops/pure.h"
#include "ops/special/support.h"
#include "plait/ops/math.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

using namespace approximation;
using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

/// The x with erf(x) = `inside` and erfc(x) = `outside`, both in [0, 1]: the smaller of the two has the digits.
/// Where `is_narrow`, `inside` has come from single precision, and the result will return to it.
Value inverse_erf(const Value& inside, const Value& outside, bool is_narrow = false) {
  // Hastings' formula (Abramowitz and Stegun, 26.2.23) is off by under 5e-4, and each of Halley's steps cubes that.
  const Value t = sqrt(2 * (std::numbers::ln2 - log(outside)));
  const Value quantile =
      t - polynomial(t, {2.515517, 0.802853, 0.010328}) / polynomial(t, {1, 1.432788, 0.189269, 0.001308});
  Value x = select(inside < 0.01, inside / (2 * inv_sqrtpi), quantile / sqrt2);
  for (int step = 0; step < (is_narrow ? 1 : 2); ++step) {
    const Value excess = is_narrow ? erf(x) - inside : select(inside < 0.5, erf(x) - inside, outside - erfc(x));
    const Value newton = excess / (2 * inv_sqrtpi * exp(-(x * x)));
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

}  // namespace

Tensor erfinv(const Tensor& input) {
  if (!is_recording()) return eagerly("erfinv", &erfinv, input);
  const bool is_narrow = inexact_dtype(result_type({input})) != float64 && !bare_number(input);
  return in_double_precision("erfinv", input, [&](const Value& x) {
    return with_slope(
        "erfinv", x, [&](const Value& at) { return copysign(inverse_erf(abs(at), 1 - abs(at), is_narrow), at); },
        [](const Value& /*at*/, const Value& y) { return exp(y * y) / (2 * inv_sqrtpi); });
  });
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

}  // namespace special

namespace {

const registry::Family kProbability("Special functions",
                                    {
                                        {"erfinv(input)", &erfinv, kInPlace},
                                        {"special.erf(input)", &erf},
                                        {"special.erfc(input)", &erfc},
                                        {"special.erfcx(input)", &special::erfcx},
                                        {"special.erfinv(input)", &erfinv},
                                        {"special.ndtr(input)", &special::ndtr},
                                        {"special.log_ndtr(input)", &special::log_ndtr},
                                        {"special.ndtri(input)", &special::ndtri},
                                        {"special.entr(input)", &special::entr},
                                        {"special.expit(input)", &sigmoid},
                                        {"special.logit(input, eps=None)", &logit},
                                        {"special.logsumexp(input, dim, keepdim=False)", &logsumexp},
                                        {"special.xlogy(input, other)", &xlogy},
                                    });

}  // namespace
}  // namespace plait
