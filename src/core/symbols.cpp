#include "core/symbols.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/require.h"
#include "core/size_expression.h"

namespace plait {
namespace {

constexpr int64_t kTypicalExtent = 64;

thread_local GuardScope* current_scope = nullptr;

/// Rebuilds sizes with other values for their symbols.
class Substitution {
 public:
  enum class Unbound : uint8_t { keep, take_typical };

  Substitution(const Bindings& bindings, Unbound unbound) : bindings_(bindings), unbound_(unbound) {}

  Size operator()(Size size) {
    if (!size.is_symbolic()) return size;
    Size sum = 0;
    for (const Term& term : size.expression()->terms) {
      Size product = term.coefficient;
      for (const Atom* factor : term.factors) product *= replace(*factor);
      sum += product;
    }
    return sum;
  }

 private:
  Size replace(const Atom& atom) {
    if (atom.kind == Atom::Kind::symbol) return replace_symbol(atom);
    if (auto found = replaced_.find(&atom); found != replaced_.end()) return found->second;
    Size result = combine(atom.kind, (*this)(atom.left), (*this)(atom.right));
    replaced_.emplace(&atom, result);
    return result;
  }

  Size replace_symbol(const Atom& symbol) const {
    for (const auto& [bound, value] : bindings_) {
      if (as_atom(bound) == &symbol) return value;
    }
    if (unbound_ == Unbound::keep) return sum_of({{1, {&symbol}}});
    return static_cast<int64_t>(std::clamp<Interval::Bound>(kTypicalExtent, symbol.bounds.low, symbol.bounds.high));
  }

  Size combine(Atom::Kind kind, Size left, Size right) const {
    if (kind == Atom::Kind::min) return min(left, right);
    if (kind == Atom::Kind::max) return max(left, right);
    if (unbound_ == Unbound::take_typical && provably_equal(right, 0)) return left;
    return kind == Atom::Kind::quotient ? left / right : left % right;
  }

  const Bindings& bindings_;
  Unbound unbound_;
  /// Shared atoms are visited once: repeated slicing would otherwise take exponential time.
  std::unordered_map<const Atom*, Size> replaced_;
};

int64_t traced_value(Size size) {
  std::optional<int64_t> value = substitute(size, current_scope ? current_scope->bindings() : Bindings{}).known();
  require<TraceError>(value.has_value(),
                      "the value of the symbolic size {} is needed, but is only known while the function that it "
                      "belongs to is traced",
                      size);
  return *value;
}

bool compare(int64_t left, Guard::Relation relation, int64_t right) {
  using enum Guard::Relation;
  if (relation == equal || relation == not_equal) return (left == right) == (relation == equal);
  return (left < right) == (relation == less);
}

Guard::Relation negation(Guard::Relation relation) {
  using enum Guard::Relation;
  return std::array{not_equal, equal, greater_equal, less}[static_cast<size_t>(relation)];
}

}  // namespace

bool is_symbol(Size size) {
  const Atom* atom = as_atom(size);
  return atom != nullptr && atom->kind == Atom::Kind::symbol;
}

Size substitute(Size size, const Bindings& bindings) {
  return size.is_symbolic() ? Substitution(bindings, Substitution::Unbound::keep)(size) : size;
}

int64_t estimate(Size size) {
  if (!size.is_symbolic()) return size.value();
  return Substitution(current_scope ? current_scope->bindings() : Bindings{}, Substitution::Unbound::take_typical)(size)
      .value();
}

int64_t Size::pin() const {
  int64_t value = traced_value(*this);
  current_scope->add({*this, Guard::Relation::equal, value});
  return value;
}

bool assume(Guard guard) {
  const Bindings& bindings = current_scope ? current_scope->bindings() : Bindings{};
  require<TraceError>(
      !substitute(guard.left, bindings).is_symbolic() && !substitute(guard.right, bindings).is_symbolic(),
      "the ranges of the symbolic sizes do not settle whether {}", guard);
  bool holds = compare(traced_value(guard.left), guard.relation, traced_value(guard.right));
  if (!holds) guard.relation = negation(guard.relation);
  current_scope->add(guard);
  return holds;
}

bool Guard::holds(const Bindings& bindings) const {
  return compare(substitute(left, bindings).value(), relation, substitute(right, bindings).value());
}

std::string to_string(const Guard& guard) {
  constexpr std::array kSigns{"==", "!=", "<", ">="};
  return text("{} {} {}", guard.left, kSigns[static_cast<size_t>(guard.relation)], guard.right);
}

GuardScope::GuardScope(Bindings bindings)
    : bindings_(std::move(bindings)), outer_(std::exchange(current_scope, this)) {}
GuardScope::~GuardScope() { current_scope = outer_; }
GuardScope* GuardScope::current() { return current_scope; }

void GuardScope::add(const Guard& guard) {
  bool is_known = std::ranges::any_of(guards_, [&](const Guard& known) {
    return known.relation == guard.relation && provably_equal(known.left, guard.left) &&
           provably_equal(known.right, guard.right);
  });
  if (!is_known) guards_.push_back(guard);
}

}  // namespace plait
