#include "cpu/codegen/polynomial.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "cpu/codegen/exponents.h"

namespace plait::cpu {

Polynomial interpolate(const ExactFunction& function, long double low, long double high, int terms) {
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

Reg evaluate_in_pieces(const ExactFunction& function, double end, int terms, Reg x) {
  // Piece i is a polynomial in the distance from i / scale.
  const double scale = (kTableEntries - 1) / end;
  std::vector<Polynomial> pieces;
  // Having no constant term keeps the first one accurate for tiny arguments.
  pieces.push_back(interpolate([&](long double r) { return function(r / scale) / r; }, 0, 0.5L, terms - 1));
  pieces[0].insert(pieces[0].begin(), 0);
  for (int i = 1; i < kTableEntries; ++i)
    pieces.push_back(interpolate([&](long double r) { return function((i + r) / scale); }, -0.5L, 0.5L, terms));

  const Rounded piece(x * scale);
  const Reg distance = multiply_add(x, scale, -piece.value());
  Reg sum;
  for (int order = terms - 1; order >= 0; --order) {
    Table table{};
    std::ranges::transform(pieces, table.begin(), [&](const Polynomial& each) { return each[order]; });
    const Reg coefficient = piece.look_up(table);
    sum = sum ? multiply_add(sum, distance, coefficient) : coefficient;
  }
  return sum;
}

}  // namespace plait::cpu
