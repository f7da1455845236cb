#include "core/size_expression.h"

#include <algorithm>
#include <tuple>

#include "core/require.h"

namespace plait {
namespace {

bool atom_precedes(const Atom* a, const Atom* b) {
  return std::tie(a->kind, a->name, a->hash.low, a->hash.high) < std::tie(b->kind, b->name, b->hash.low, b->hash.high);
}

bool term_precedes(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, atom_precedes);
}

Terms normalize(Terms terms) {
  for (Term& term : terms) std::ranges::sort(term.factors, atom_precedes);
  std::ranges::sort(terms, term_precedes);
  Terms merged;
  for (Term& term : terms) {
    if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = (Size(merged.back().coefficient) + term.coefficient).value();
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  return merged;
}

std::string parenthesized(Size size) {
  bool is_simple = !size.is_symbolic() || as_atom(size) != nullptr;
  return is_simple ? to_string(size) : text("({})", size);
}

std::string to_string(const Atom& atom) {
  if (atom.kind == Atom::Kind::symbol) return atom.name;
  if (atom.kind == Atom::Kind::floor) {
    return text(atom.real->kind >= RealExpression::Kind::less ? "{}" : "floor{}", to_string(atom.real));
  }
  if (atom.kind == Atom::Kind::min) return text("min({}, {})", atom.left, atom.right);
  if (atom.kind == Atom::Kind::max) return text("max({}, {})", atom.left, atom.right);
  return text("({}{}{})", parenthesized(atom.left), atom.kind == Atom::Kind::quotient ? "//" : "%",
              parenthesized(atom.right));
}

/// Without the coefficient's sign.
std::string to_string(const Term& term) {
  std::string shown = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
  for (const Atom* factor : term.factors) shown += "*" + to_string(*factor);
  return shown.starts_with("1*") ? shown.substr(2) : shown;
}

}  // namespace

Terms terms_of(Size size) {
  if (size.is_symbolic()) return size.expression()->terms;
  return size.value() == 0 ? Terms{} : Terms{{size.value(), {}}};
}

Size sum_of(Terms terms) {
  terms = normalize(std::move(terms));
  if (terms.empty()) return 0;
  if (terms.front().factors.empty()) return terms.front().coefficient;

  Interval bounds{0, 0};
  HashBuilder hash;
  for (const Term& term : terms) {
    Interval term_bounds = bounds_of(term.coefficient);
    hash.add(term.coefficient);
    hash.add(std::ssize(term.factors));
    for (const Atom* factor : term.factors) {
      term_bounds = term_bounds * factor->bounds;
      hash.add(factor->hash);
    }
    bounds = bounds + term_bounds;
  }
  return Size::of({std::move(terms), bounds, hash.finish()});
}

Size size_of(Atom atom) {
  HashBuilder hash;
  hash.add(static_cast<int64_t>(atom.kind));
  hash.add(atom.name);
  hash_into(hash, atom.left);
  hash_into(hash, atom.right);
  if (atom.real) hash.add(atom.real->hash);
  hash.add(static_cast<int64_t>(atom.bounds.low));
  hash.add(static_cast<int64_t>(atom.bounds.high));
  atom.hash = hash.finish();
  return size_of(AtomRef::of(std::move(atom)));
}

Size size_of(const Atom* atom) { return sum_of({{1, {AtomRef(atom)}}}); }

const Atom* as_atom(Size size) {
  if (!size.is_symbolic()) return nullptr;
  const Terms& terms = size.expression()->terms;
  bool is_bare = terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  if (!is_bare) return nullptr;
  return terms[0].factors[0];
}

std::optional<Dimension> as_dimension(Size size) {
  if (!size.is_symbolic()) return std::nullopt;
  const Terms& terms = size.expression()->terms;
  const Term& first = terms.front();
  const bool has_offset = terms.back().factors.empty();
  if (terms.size() != (has_offset ? 2 : 1) || first.factors.size() != 1 ||
      first.factors[0]->kind != Atom::Kind::symbol) {
    return std::nullopt;
  }
  const bool is_bare = first.coefficient == 1 && !has_offset;
  return Dimension{is_bare ? size : sum_of({{1, first.factors}}), first.coefficient,
                   has_offset ? terms.back().coefficient : 0};
}

std::optional<int64_t> Dimension::solve(int64_t extent) const {
  const Interval::Bound multiple = Interval::Bound{extent} - offset, value = multiple / scale;
  const Interval range = bounds_of(symbol);
  if (value * scale != multiple || value < range.low || value > range.high) return std::nullopt;
  return static_cast<int64_t>(value);
}

Interval bounds_of(Size size) {
  return size.is_symbolic() ? size.expression()->bounds : Interval{size.value(), size.value()};
}

void hash_into(HashBuilder& hash, Size size) {
  // Most sizes take one word. The most negative integer announces a longer encoding.
  constexpr int64_t kEscape = std::numeric_limits<int64_t>::min();
  int64_t word = size.known().value_or(kEscape);
  hash.add(word);
  if (word == kEscape) hash.add(size.is_symbolic() ? size.expression()->hash : Hash{});
}

void hash_into(HashBuilder& hash, const Shape& shape) {
  hash.add(std::ssize(shape));
  for (Size size : shape) hash_into(hash, size);
}

std::string to_string(Size size) {
  if (!size.is_symbolic()) return std::to_string(size.value());
  std::string shown;
  for (const Term& term : size.expression()->terms) {
    if (term.coefficient < 0 || !shown.empty()) shown += term.coefficient < 0 ? "-" : "+";
    shown += to_string(term);
  }
  return shown;
}

}  // namespace plait
