#include "core/real_expression.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/require.h"
#include "core/size_expression.h"
#include "plait/core/scalar.h"

namespace plait {
namespace {

using Kind = RealExpression::Kind;
using enum RealExpression::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double compute(Kind kind, double a, double b) {
  if (kind == add || kind == sub) return kind == add ? a + b : a - b;
  if (kind == mul || kind == div) return kind == mul ? a * b : a / b;
  if (kind == pow) return std::pow(a, b);
  return (kind == less ? a < b : kind == less_equal ? a <= b : a == b) ? 1 : 0;
}

/// Each operation is monotonic in either operand, rounding included, so its extremes lie at the corners.
std::pair<double, double> bounds(Kind kind, const RealExpression& a, const RealExpression& b) {
  const std::array corners{compute(kind, a.low, b.low), compute(kind, a.low, b.high), compute(kind, a.high, b.low),
                           compute(kind, a.high, b.high)};
  const bool is_finite = std::isfinite(a.low - a.high) && std::isfinite(b.low - b.high);
  const bool is_signed = a.low < 0 || b.low < 0;
  if (kind >= less && (!is_finite || (kind == equal && a.low <= b.high && b.low <= a.high))) return {0, 1};
  if (kind < less && (!is_finite || (kind == div && b.low <= 0 && b.high >= 0) || (kind == pow && a.low < 0))) {
    return {is_signed || kind == sub ? -kInfinity : 0, kInfinity};
  }
  return {std::ranges::min(corners), std::ranges::max(corners)};
}

Real hashed(RealExpression real) {
  HashBuilder hash;
  hash.add(static_cast<int64_t>(real.kind));
  hash.add(std::bit_cast<int64_t>(real.number));
  hash_into(hash, real.size);
  for (const Real& operand : {real.left, real.right}) hash.add(operand ? operand->hash : Hash{});
  real.hash = hash.finish();
  return std::make_shared<const RealExpression>(std::move(real));
}

struct Ratio {
  Size numerator;
  Size denominator;
};

/// For a size, or a binary fraction such as 2.25, whose product with a size is exact.
std::optional<Ratio> as_exact_factor(const Real& real) {
  constexpr int64_t kLargestPart = 1024;
  if (real->kind == size) return Ratio{real->size, 1};
  if (real->kind != number || !(std::abs(real->number) <= kLargestPart * kLargestPart)) return std::nullopt;
  for (int64_t denominator = 1; denominator <= kLargestPart; denominator *= 2) {
    const double numerator = real->number * static_cast<double>(denominator);
    if (numerator == std::floor(numerator)) return Ratio{static_cast<int64_t>(numerator), denominator};
  }
  return std::nullopt;
}

/// For what integer division rounds to the same whole number, so that it keeps the normal form of sizes.
std::optional<Ratio> as_ratio(const Real& real) {
  if (real->kind != mul && real->kind != div) return as_exact_factor(real);
  const std::optional<Ratio> a = as_exact_factor(real->left), b = as_exact_factor(real->right);
  if (!a || !b || (real->kind == div && !provably_less(0, b->numerator))) return std::nullopt;
  if (real->kind == mul) return Ratio{a->numerator * b->numerator, a->denominator * b->denominator};
  return Ratio{a->numerator * b->denominator, a->denominator * b->numerator};
}

int64_t whole_part(double number) { return Scalar(std::floor(number)).to_int(); }

}  // namespace

Real real_number(double value) { return hashed({.kind = number, .number = value, .low = value, .high = value}); }

Real real_size(Size value) {
  if (!value.is_symbolic()) return real_number(static_cast<double>(value.value()));
  const auto [low, high] = bounds_of(value);
  return hashed({.kind = size, .size = value, .low = static_cast<double>(low), .high = static_cast<double>(high)});
}

Real combine(Kind kind, Real left, Real right) {
  if (left->kind == number && right->kind == number) return real_number(compute(kind, left->number, right->number));
  const auto [low, high] = bounds(kind, *left, *right);
  return hashed({.kind = kind, .left = std::move(left), .right = std::move(right), .low = low, .high = high});
}

Size floor(const Real& real) {
  const int64_t low = whole_part(real->low), high = whole_part(real->high);
  if (low == high) return low;
  if (const std::optional<Ratio> ratio = as_ratio(real)) return ratio->numerator / ratio->denominator;
  return size_of({.kind = Atom::Kind::floor, .real = real, .bounds = {low, high}});
}

Size ceil(const Real& real) {
  if (const std::optional<Ratio> ratio = as_ratio(real)) return ceil_div(ratio->numerator, ratio->denominator);
  return -floor(combine(sub, real_number(0), real));
}

std::string to_string(const Real& real) {
  constexpr std::array kSigns{"+", "-", "*", "/", "**", " < ", " <= ", " == "};
  if (real->kind == number) return text("{}", real->number);
  if (real->kind == size) return text(as_atom(real->size) != nullptr ? "{}" : "({})", real->size);
  return text("({}{}{})", to_string(real->left), kSigns[static_cast<size_t>(real->kind)], to_string(real->right));
}

}  // namespace plait
