#include "cpu/codegen/polynomial.h"

#include <cmath>
#include <numbers>

namespace plait::cpu {

Polynomial interpolate(long double (*function)(long double), long double low, long double high, int terms) {
  std::vector<long double> points;
  std::vector<long double> coefficients;
  for (int i = 0; i < terms; ++i) {
    const long double angle = std::numbers::pi_v<long double> * (i + 0.5L) / terms;
    points.push_back((low + high + (high - low) * std::cos(angle)) / 2);
    coefficients.push_back(function(points.back()));
  }
  // Newton's divided differences, and then his form multiplied out.
  for (int order = 1; order < terms; ++order) {
    for (int i = terms - 1; i >= order; --i) {
      coefficients[i] = (coefficients[i] - coefficients[i - 1]) / (points[i] - points[i - order]);
    }
  }
  for (int point = terms - 2; point >= 0; --point) {
    for (int i = point; i + 1 < terms; ++i) coefficients[i] -= points[point] * coefficients[i + 1];
  }
  return {coefficients.begin(), coefficients.end()};
}

// Horner's rule in x^2 on pairs of terms, which halves the chain of dependent operations.
Reg evaluate(const Polynomial& polynomial, Reg x) {
  auto pair = [&](size_t i) {
    return i + 1 < polynomial.size() ? x * polynomial[i + 1] + polynomial[i]
                                     : x.emitter->constant(polynomial[i], x.dtype);
  };
  size_t i = (polynomial.size() - 1) / 2 * 2;
  Reg sum = pair(i);
  for (const Reg square = x * x; i > 0;) sum = multiply_add(sum, square, pair(i -= 2));
  return sum;
}

}  // namespace plait::cpu
