#pragma once

#include <string>
#include <vector>

#include "core/hash.h"
#include "core/interval.h"
#include "core/real_expression.h"
#include "core/symbols.h"

// The normal form of a symbolic size: a polynomial with integer coefficients over atoms. Atoms and polynomials are
// interned for as long as something refers to them. Their order and their hashes depend on content alone.

namespace plait {

/// What a polynomial cannot express.
struct Atom {
  enum class Kind : uint8_t { symbol, quotient, remainder, min, max, floor };

  Kind kind;
  /// Of a symbol.
  std::string name;
  /// The operands of the next four kinds.
  Size left, right;
  /// Of a floor.
  Real real;
  Interval bounds;
  Hash hash;
};

using AtomRef = detail::Interned<Atom>;

struct Term {
  int64_t coefficient;
  /// Sorted. A power repeats its atom.
  std::vector<AtomRef> factors;
};
using Terms = std::vector<Term>;

struct SizeExpression {
  /// In graded lexicographic order, so that the leading term is first and a constant term is last.
  Terms terms;
  Interval bounds;
  Hash hash;
};

Terms terms_of(Size size);
/// The sum of `terms`, which may come in any order, as may their factors.
Size sum_of(Terms terms);
/// The size that is just `atom`, whose hash is filled in here.
Size size_of(Atom atom);
/// The same for an atom that is interned already.
Size size_of(const Atom* atom);
/// Null unless `size` is a bare atom.
const Atom* as_atom(Size size);

/// `scale * symbol + offset`, which is all that a dimension of an input can be.
struct Dimension {
  Size symbol;
  int64_t scale;
  int64_t offset;

  /// The symbol's value, if one in its range gives `extent`.
  std::optional<int64_t> solve(int64_t extent) const;
};
std::optional<Dimension> as_dimension(Size size);

/// How many atoms and polynomials exist.
int64_t interned_count();

Interval bounds_of(Size size);
/// Narrower bounds, for which it works harder.
Interval tight_bounds_of(Size size);
Interval quotient_bounds(Interval dividend, Interval divisor);
inline Interval::Bound floor_divide(Interval::Bound a, Interval::Bound b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

void hash_into(HashBuilder& hash, Size size);
void hash_into(HashBuilder& hash, const Shape& shape);

/// Whether `guard` holds in the call being traced. It, or its negation, is recorded.
bool assume(Guard guard);

}  // namespace plait
