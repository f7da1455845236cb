// Modified and spherical Bessel functions.

#include "ops/special/support.h"

namespace plait {
namespace {

using namespace approximation;

enum class Scaling : uint8_t { none, exponential };

/// The leading terms of I(x) / (x / 2)^order, as a series in x².
Coefficients power_series(int order, int count) {
  Coefficients terms = {1};
  for (int k = 1; k < count; ++k) terms.push_back(terms.back() / (4.0 * k * (k + order)));
  return terms;
}

/// The power series up to `kFar`, where all its terms are positive, and Hankel's expansion beyond.
Value first_kind(const Value& x, int order, Scaling scaling) {
  constexpr double kFar = 20;
  Coefficients expansion = {1 / std::sqrt(2 * pi)};
  for (int k = 1; k <= 20; ++k)
    expansion.push_back(expansion.back() * ((2 * k - 1) * (2 * k - 1) - 4 * order * order) / (8.0 * k));

  const Value is_far = abs(x) > kFar;
  const Value near = select(is_far, 0, x);
  const Value far = select(is_far, abs(x), kFar);
  Value small = polynomial(near * near, power_series(order, 37));
  Value large = polynomial(1 / far, expansion) / sqrt(far);
  if (order == 1) {
    small = small * near / 2;
    large = large * sign(x);
  }
  return scaling == Scaling::exponential ? select(is_far, large, small * exp(-abs(near)))
                                         : select(is_far, large * exp(far), small);
}

/// K(x) for x up to 2 (Abramowitz and Stegun, 9.6.11).
Value second_kind_series(const Value& x, int order) {
  const Coefficients plain = power_series(order, 14);
  Coefficients weighted = plain;
  double harmonic = 0;
  for (int k = 0; k < std::ssize(plain); ++k) {
    weighted[k] *= harmonic + order / (2.0 * (k + 1));
    harmonic += 1.0 / (k + 1);
  }
  const Value series =
      polynomial(x * x, weighted) - (log(x) + (std::numbers::egamma - std::numbers::ln2)) * polynomial(x * x, plain);
  return order == 0 ? series : select(equal(x, 0), kInfinity, 1 / x - x / 2 * series);
}

/// exp(x) K(x) for x from 2 on. It is the integral over all u of exp(-u²) (1 + u² / x)^order / sqrt(2 x + u²), on which
/// the error of the trapezoidal rule falls exponentially.
Value second_kind_integral(const Value& x, int order) {
  constexpr double kStep = 0.3;
  constexpr int kNodes = 21;
  Value total = ir::full_like(x, 0);
  for (int k = kNodes; k >= 0; --k) {
    const double square = k * kStep * k * kStep;
    const Value term = (k == 0 ? 1 : 2) * kStep * std::exp(-square) / sqrt(2 * x + square);
    total = total + (order == 0 ? term : term * (1 + square / x));
  }
  return total;
}

Value second_kind(const Value& x, int order, Scaling scaling) {
  constexpr double kFar = 2;
  const Value is_far = x > kFar;
  const Value near = select(is_far, kFar, x);
  const Value far = select(is_far, x, kFar);
  const Value small = second_kind_series(near, order);
  const Value large = second_kind_integral(far, order);
  return scaling == Scaling::exponential ? select(is_far, large, small * exp(near))
                                         : select(is_far, large * exp(-far), small);
}

/// sin(x) / x, whose derivatives near 0 come from the series.
Value spherical(const Value& x) {
  Coefficients series = {1};
  for (int k = 1; k <= 8; ++k) series.push_back(-series.back() / (2 * k * (2 * k + 1)));
  const Value is_near = abs(x) < 0.5;
  const Value near = select(is_near, x, 0);
  const Value far = select(is_near, 1, x);
  return select(is_near, polynomial(near * near, series), select(equal(abs(x), kInfinity), 0, sin(far) / far));
}

Tensor modified(std::string_view name, const Tensor& input, Value (*kind)(const Value&, int, Scaling), int order,
                Scaling scaling = Scaling::none) {
  return in_double_precision(name, input, [&](const Value& x) { return kind(x, order, scaling); });
}

}  // namespace

Tensor i0(const Tensor& input) { return modified("i0", input, first_kind, 0); }

namespace special {

Tensor i1(const Tensor& input) { return modified("special.i1", input, first_kind, 1); }
Tensor i0e(const Tensor& input) { return modified("special.i0e", input, first_kind, 0, Scaling::exponential); }
Tensor i1e(const Tensor& input) { return modified("special.i1e", input, first_kind, 1, Scaling::exponential); }

Tensor modified_bessel_k0(const Tensor& input) { return modified("special.modified_bessel_k0", input, second_kind, 0); }
Tensor modified_bessel_k1(const Tensor& input) { return modified("special.modified_bessel_k1", input, second_kind, 1); }
Tensor scaled_modified_bessel_k0(const Tensor& input) {
  return modified("special.scaled_modified_bessel_k0", input, second_kind, 0, Scaling::exponential);
}
Tensor scaled_modified_bessel_k1(const Tensor& input) {
  return modified("special.scaled_modified_bessel_k1", input, second_kind, 1, Scaling::exponential);
}

Tensor spherical_bessel_j0(const Tensor& input) {
  return in_double_precision("special.spherical_bessel_j0", input, spherical);
}

}  // namespace special

namespace {

const registry::Family kBessel("Special functions",
                               {
                                   {"i0(input)", &i0, kInPlace},
                                   {"special.i0|special.modified_bessel_i0(input)", &i0},
                                   {"special.i1|special.modified_bessel_i1(input)", &special::i1},
                                   {"special.i0e(input)", &special::i0e},
                                   {"special.i1e(input)", &special::i1e},
                                   {"special.modified_bessel_k0(input)", &special::modified_bessel_k0},
                                   {"special.modified_bessel_k1(input)", &special::modified_bessel_k1},
                                   {"special.scaled_modified_bessel_k0(input)", &special::scaled_modified_bessel_k0},
                                   {"special.scaled_modified_bessel_k1(input)", &special::scaled_modified_bessel_k1},
                                   {"special.spherical_bessel_j0(input)", &special::spherical_bessel_j0},
                               });

}  // namespace
}  // namespace plait
