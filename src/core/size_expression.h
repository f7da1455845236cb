#pragma once

#include <string>
#include <vector>

#include "core/hash.h"
#include "core/interval.h"
#include "core/symbols.h"

// The normal form of a symbolic size: a polynomial with integer coefficients over atoms. Atoms and polynomials are
// interned for the life of the process. Their order and their hashes depend on content alone.

namespace plait {

/// What a polynomial cannot express.
struct Atom {
  enum class Kind : uint8_t { symbol, quotient, remainder, min, max };

  Kind kind;
  /// Of a symbol.
  std::string name;
  /// The operands of the other kinds.
  Size left, right;
  Interval bounds;
  Hash hash;
};

struct Term {
  int64_t coefficient;
  /// Sorted. A power repeats its atom.
  std::vector<const Atom*> factors;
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
/// Null unless `size` is a bare atom.
const Atom* as_atom(Size size);

Interval bounds_of(Size size);
void hash_into(HashBuilder& hash, Size size);
void hash_into(HashBuilder& hash, const Shape& shape);

/// Whether `guard` holds in the call being traced. It, or its negation, is recorded.
bool assume(Guard guard);

}  // namespace plait
