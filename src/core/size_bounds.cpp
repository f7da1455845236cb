// Adding up the ranges of a polynomial's terms forgets that they share symbols: it cannot show that n//2 <= n.

#include <algorithm>
#include <unordered_map>

#include "core/require.h"
#include "core/size_expression.h"

namespace plait {
namespace {

/// Each step may double the work.
constexpr int kMostSteps = 4;
/// Within these limits no step overflows a coefficient.
constexpr int64_t kLargestCoefficient = 1 << 20;
constexpr int64_t kLargestShift = 1 << 8;
constexpr size_t kHighestDegree = 4;
constexpr size_t kMostRemembered = 4096;

bool is_small(Size size) {
  return std::ranges::all_of(terms_of(size), [](const Term& term) {
    return term.factors.size() <= kHighestDegree && -kLargestCoefficient <= term.coefficient &&
           term.coefficient <= kLargestCoefficient;
  });
}

/// A symbol that belongs to `atom` alone, and lies in [0, max].
Size slack_of(const Atom& atom, Interval::Bound max) {
  return Size::symbol(text("{:x}", atom.hash.low), 0,
                      static_cast<int64_t>(std::min<Interval::Bound>(max, std::numeric_limits<int64_t>::max())));
}

/// `size` as `factor * atom + rest`, if no term holds a power of `atom`.
std::optional<std::pair<Size, Size>> linear_in(Size size, const Atom* atom) {
  Terms factor, rest;
  for (Term& term : terms_of(size)) {
    const size_t power = std::erase(term.factors, atom);
    if (power > 1) return std::nullopt;
    (power == 1 ? factor : rest).push_back(std::move(term));
  }
  return std::pair(sum_of(std::move(factor)), sum_of(std::move(rest)));
}

Interval narrowed(Size size, int steps);

/// With `atom`, a quotient or an extremum, written in its operands.
std::optional<Interval> through(const Atom& atom, Size size, int steps) {
  const auto parts = linear_in(size, &atom);
  if (!parts || !is_small(atom.left) || !is_small(atom.right)) return std::nullopt;
  const auto [factor, rest] = *parts;
  if (atom.kind == Atom::Kind::quotient && atom.right.known() > 0) {
    const int64_t divisor = atom.right.value();
    const Interval multiple = narrowed(factor * (atom.left - slack_of(atom, divisor - 1)) + rest * divisor, steps);
    const Interval quotient = quotient_bounds({-multiple.high, -multiple.low}, bounds_of(divisor));
    return Interval{-quotient.high, quotient_bounds(multiple, bounds_of(divisor)).high};
  }
  if (atom.kind != Atom::Kind::min && atom.kind != Atom::Kind::max) return std::nullopt;
  const Interval a = narrowed(factor * atom.left + rest, steps), b = narrowed(factor * atom.right + rest, steps);
  Interval either{std::min(a.low, b.low), std::max(a.high, b.high)};
  const Interval sign = bounds_of(atom.kind == Atom::Kind::min ? factor : -factor);
  if (sign.low >= 0) either.high = std::min(a.high, b.high);
  if (sign.high <= 0) either.low = std::max(a.low, b.low);
  return either;
}

/// With each atom counted from its lowest value, which turns n*m - n into a sum of terms that are not negative.
Interval from_lowest(Size size) {
  Size shifted = 0;
  for (const Term& term : size.expression()->terms) {
    Size product = term.coefficient;
    for (const Atom* atom : term.factors) {
      const auto [low, high] = atom->bounds;
      const bool shifts = 0 < low && low <= kLargestShift;
      product *= shifts ? slack_of(*atom, high - low) + static_cast<int64_t>(low) : size_of(atom);
    }
    shifted += product;
  }
  return bounds_of(shifted);
}

Interval narrowed(Size size, int steps) {
  const Interval plain = bounds_of(size);
  if (!size.is_symbolic() || !is_small(size)) return plain;
  const auto within_plain = [&](Interval other) {
    return Interval{std::max(plain.low, other.low), std::min(plain.high, other.high)};
  };
  for (const Term& term : size.expression()->terms) {
    for (const Atom* atom : term.factors) {
      if (steps == 0 || atom->kind == Atom::Kind::symbol) continue;
      if (const std::optional<Interval> bounds = through(*atom, size, steps - 1)) return within_plain(*bounds);
    }
  }
  return within_plain(from_lowest(size));
}

}  // namespace

Interval quotient_bounds(Interval a, Interval b) {
  if (b.low < 0) return {};
  b.low = std::max<Interval::Bound>(b.low, 1);
  b.high = std::max(b.high, b.low);
  auto divide = [](Interval::Bound end, Interval::Bound divisor) {
    return end == Interval::kInfinity || end == -Interval::kInfinity ? end : floor_divide(end, divisor);
  };
  bool is_unbounded = b.high == Interval::kInfinity;
  return {a.low >= 0 ? (is_unbounded ? 0 : divide(a.low, b.high)) : divide(a.low, b.low),
          a.high < 0 ? (is_unbounded ? -1 : divide(a.high, b.high)) : divide(a.high, b.low)};
}

Interval tight_bounds_of(Size size) {
  const auto is_variable = [](const Term& term) { return !term.factors.empty(); };
  if (!size.is_symbolic() || std::ranges::count_if(size.expression()->terms, is_variable) < 2) return bounds_of(size);
  thread_local std::unordered_map<Hash, Interval, Hash::Hasher> known;
  const Hash& key = size.expression()->hash;
  if (const auto found = known.find(key); found != known.end()) return found->second;
  if (known.size() >= kMostRemembered) known.clear();
  return known[key] = narrowed(size, kMostSteps);
}

}  // namespace plait
