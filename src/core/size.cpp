#include "plait/core/size.h"

#include <algorithm>
#include <numeric>

#include "core/axes.h"
#include "core/require.h"
#include "core/size_expression.h"

namespace plait {
namespace {

bool both_static(const Size& a, const Size& b) { return !a.is_symbolic() && !b.is_symbolic(); }

[[noreturn]] void fail_overflow(Size a, std::string_view operation, Size b) {
  fail<ShapeError>("the size {} {} {} overflows 64 bits", a, operation, b);
}

/// Bounds on `a - b` that cannot overflow.
Interval difference_bounds(Size a, Size b) {
  if (provably_equal(a, b)) return {0, 0};
  if (a.is_symbolic() && b.is_symbolic()) return tight_bounds_of(a - b);
  const Interval x = tight_bounds_of(a), y = tight_bounds_of(b);
  return {x.low - y.high, x.high - y.low};
}

/// Whether `extremum` is the `kind` of `operand` and another size.
bool has_operand(Size extremum, Atom::Kind kind, Size operand) {
  const Atom* atom = as_atom(extremum);
  return atom != nullptr && atom->kind == kind &&
         (provably_equal(atom->left, operand) || provably_equal(atom->right, operand));
}

/// Every size fits 64 bits, whatever its bounds say.
bool provably_at_most(Size a, Size b) {
  return b.known() == std::numeric_limits<int64_t>::max() || a.known() == std::numeric_limits<int64_t>::min() ||
         has_operand(a, Atom::Kind::min, b) || has_operand(b, Atom::Kind::max, a) || difference_bounds(a, b).high <= 0;
}

/// Whether a common factor of the symbolic terms keeps the sizes apart, as it does 4 n and 1.
bool differ_in_residue(Size a, Size b) {
  int64_t factor = 0;
  for (const Term& term : join(terms_of(a), terms_of(b))) {
    if (!term.factors.empty()) factor = std::gcd(factor, term.coefficient);
  }
  return factor > 1 && !provably_equal(a % factor, b % factor);
}

std::optional<Term> divide_exactly(Term term, const Term& divisor) {
  if (Size(term.coefficient) % divisor.coefficient != 0) return std::nullopt;
  term.coefficient = (Size(term.coefficient) / divisor.coefficient).value();
  for (const Atom* factor : divisor.factors) {
    auto found = std::find(term.factors.begin(), term.factors.end(), factor);
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

/// `dividend = whole * divisor + rest`, where `rest` is what polynomial division cannot take out.
struct Division {
  Size whole;
  Size rest;
};

Division long_divide(Size dividend, Size divisor) {
  Terms divisor_terms = terms_of(divisor);
  Division division;
  for (Size pending = dividend; !provably_equal(pending, 0);) {
    Term leading = terms_of(pending).front();
    if (auto quotient = divide_exactly(leading, divisor_terms.front())) {
      division.whole += sum_of({*quotient});
    } else if (leading.factors.empty() && !divisor.is_symbolic()) {
      return {division.whole + pending / divisor, division.rest + pending % divisor};
    } else {
      division.rest += sum_of({leading});
    }
    pending = dividend - division.whole * divisor - division.rest;
  }
  // A partial division by a sum leaves a rest that is no simpler than the dividend.
  return divisor_terms.size() == 1 || provably_equal(division.rest, 0) ? division : Division{0, dividend};
}

Interval remainder_bounds(Interval divisor) {
  return {std::min<Interval::Bound>(divisor.low + 1, 0), std::max<Interval::Bound>(divisor.high - 1, 0)};
}

/// `a / b` where no term of `a` is a multiple of `b`.
Size irreducible_quotient(Size a, Size b) {
  if (both_static(a, b)) return a / b;
  if (provably_equal(a, 0) || (provably_at_most(0, a) && provably_less(a, b))) return 0;
  if (b.is_symbolic() && provably_at_most(b, a) && provably_less(a - b, b)) return 1;
  const Atom* inner = as_atom(a);
  if (inner != nullptr && inner->kind == Atom::Kind::quotient && provably_less(0, b)) {
    return inner->left / (inner->right * b);
  }
  Interval bounds = quotient_bounds(tight_bounds_of(a), tight_bounds_of(b));
  if (bounds.low == bounds.high) return static_cast<int64_t>(bounds.low);
  return size_of({.kind = Atom::Kind::quotient, .left = a, .right = b, .bounds = bounds});
}

void require_nonzero(Size dividend, Size divisor) {
  require<ZeroDivisionError>(!provably_equal(divisor, 0), "cannot divide the size {} by zero", dividend);
}

/// The operands of a commutative atom have one order.
Size extremum(Atom::Kind kind, Size a, Size b, Interval bounds) {
  if (!a.is_symbolic() || (b.is_symbolic() && b.expression()->hash.low < a.expression()->hash.low)) std::swap(a, b);
  return size_of({.kind = kind, .left = a, .right = b, .bounds = bounds});
}

}  // namespace

Size Size::symbol(std::string_view name, int64_t min, int64_t max) {
  require<ValueError>(min <= max, "the size {} has the empty range [{}, {}]", name, min, max);
  return size_of({.kind = Atom::Kind::symbol, .name = std::string(name), .bounds = {min, max}});
}

Size Size::of(SizeExpression expression) {
  Size size;
  size.expression_ = detail::Interned<SizeExpression>::of(std::move(expression));
  return size;
}

Size& Size::operator+=(Size other) { return *this = *this + other; }
Size& Size::operator-=(Size other) { return *this = *this - other; }
Size& Size::operator*=(Size other) { return *this = *this * other; }

Size operator-(Size a) { return a * -1; }

Size operator+(Size a, Size b) {
  if (!both_static(a, b)) return a.known() == 0 ? b : b.known() == 0 ? a : sum_of(join(terms_of(a), terms_of(b)));
  int64_t sum = 0;
  if (__builtin_add_overflow(a.value(), b.value(), &sum)) fail_overflow(a, "+", b);
  return sum;
}

Size operator-(Size a, Size b) {
  if (!both_static(a, b)) return a + -b;
  int64_t difference = 0;
  if (__builtin_sub_overflow(a.value(), b.value(), &difference)) fail_overflow(a, "-", b);
  return difference;
}

Size operator*(Size a, Size b) {
  if (both_static(a, b)) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a.value(), b.value(), &product)) fail_overflow(a, "*", b);
    return product;
  }
  if (a.known() == 0 || b.known() == 1) return a;
  if (b.known() == 0 || a.known() == 1) return b;
  Terms products;
  for (const Term& left : terms_of(a)) {
    for (const Term& right : terms_of(b)) {
      products.push_back({(Size(left.coefficient) * right.coefficient).value(), join(left.factors, right.factors)});
    }
  }
  return sum_of(std::move(products));
}

Size operator/(Size a, Size b) {
  require_nonzero(a, b);
  if (provably_equal(b, -1)) return -a;
  if (both_static(a, b)) return static_cast<int64_t>(floor_divide(a.value(), b.value()));
  if (provably_less(b, 0)) return -a / -b;
  auto [whole, rest] = long_divide(a, b);
  return whole + irreducible_quotient(rest, b);
}

Size operator%(Size a, Size b) {
  require_nonzero(a, b);
  if (both_static(a, b)) return static_cast<int64_t>(a.value() - floor_divide(a.value(), b.value()) * b.value());
  Size rest = long_divide(a, b).rest;
  if (both_static(rest, b)) return rest % b;
  if (provably_equal(rest, 0) || (provably_at_most(0, rest) && provably_less(rest, b))) return rest;
  return size_of({.kind = Atom::Kind::remainder, .left = rest, .right = b, .bounds = remainder_bounds(bounds_of(b))});
}

Size ceil_div(Size a, Size b) {
  // The first form has the tighter bounds; the second cannot overflow.
  return !both_static(a, b) && provably_less(0, b) ? (a + (b - 1)) / b : -(-a / b);
}

Size min(Size a, Size b) {
  if (both_static(a, b)) return std::min(a.value(), b.value());
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  Interval x = bounds_of(a), y = bounds_of(b);
  return extremum(Atom::Kind::min, a, b, {std::min(x.low, y.low), std::min(x.high, y.high)});
}

Size max(Size a, Size b) {
  if (both_static(a, b)) return std::max(a.value(), b.value());
  if (provably_at_most(a, b)) return b;
  if (provably_at_most(b, a)) return a;
  Interval x = bounds_of(a), y = bounds_of(b);
  return extremum(Atom::Kind::max, a, b, {std::max(x.low, y.low), std::max(x.high, y.high)});
}

bool provably_equal(Size a, Size b) { return a.expression() == b.expression() && a.known() == b.known(); }

bool provably_less(Size a, Size b) {
  return both_static(a, b) ? a.value() < b.value() : difference_bounds(a, b).high < 0;
}

bool operator==(Size a, Size b) {
  if (both_static(a, b)) return a.value() == b.value();
  if (provably_equal(a, b) || (provably_at_most(a, b) && provably_at_most(b, a))) return true;
  if (provably_less(a, b) || provably_less(b, a) || differ_in_residue(a, b)) return false;
  return assume({a, Guard::Relation::equal, b});
}

bool operator<(Size a, Size b) {
  if (both_static(a, b)) return a.value() < b.value();
  if (provably_less(a, b)) return true;
  if (provably_at_most(b, a)) return false;
  return assume({a, Guard::Relation::less, b});
}

Size numel(const Shape& shape) {
  if (std::ranges::any_of(shape, [](Size size) { return provably_equal(size, 0); })) return 0;
  return std::accumulate(shape.begin(), shape.end(), Size(1), std::multiplies());
}

bool provably_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Size x, Size y) { return provably_equal(x, y); });
}

std::string to_string(const Shape& shape) {
  std::string shown;
  for (Size size : shape) shown += (shown.empty() ? "" : ", ") + to_string(size);
  return "[" + shown + "]";
}

std::string to_string(const Ints& ints) { return to_string(to_shape(ints)); }

}  // namespace plait
