#include "core/symbols.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/call_site.h"
#include "core/require.h"
#include "core/size_expression.h"
#include "plait/core/symbol.h"

namespace plait {
namespace {

constexpr int64_t kTypicalExtent = 64;

thread_local GuardScope* current_scope = nullptr;
thread_local Deciding* current_decision = nullptr;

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
  Real replace(const Real& real) {
    if (real->left) return plait::combine(real->kind, replace(real->left), replace(real->right));
    return real->kind == RealExpression::Kind::size ? real_size((*this)(real->size)) : real;
  }

  Size replace(const Atom& atom) {
    if (atom.kind == Atom::Kind::symbol) return replace_symbol(atom);
    if (auto found = replaced_.find(&atom); found != replaced_.end()) return found->second;
    Size result = atom.real ? floor(replace(atom.real)) : combine(atom.kind, (*this)(atom.left), (*this)(atom.right));
    replaced_.emplace(&atom, result);
    return result;
  }

  Size replace_symbol(const Atom& symbol) const {
    for (const auto& [bound, value] : bindings_) {
      if (as_atom(bound) == &symbol) return value;
    }
    if (unbound_ == Unbound::keep) return size_of(&symbol);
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
  if (current_decision) {
    guard.stake = current_decision->stake_;
    current_decision->has_assumed_ = true;
  }
  const Bindings& bindings = current_scope ? current_scope->bindings() : Bindings{};
  const bool is_bound =
      !substitute(guard.left, bindings).is_symbolic() && !substitute(guard.right, bindings).is_symbolic();
  require<TraceError>(is_bound || guard.stake != Guard::Stake::result,
                      "the ranges of the symbolic sizes do not settle whether {}", guard);
  const bool holds = compare(estimate(guard.left), guard.relation, estimate(guard.right));
  if (!holds) guard.relation = negation(guard.relation);
  if (is_bound) current_scope->add(std::move(guard));
  return holds;
}

Size Symbol::size() const {
  require<ValueError>(!name.empty() && min >= 0, "a symbol needs a name and a min of 0 or more, but got '{}' and {}",
                      name, min);
  const Size size = Size::symbol(name, min, max) * scale + offset;
  require<ValueError>(Size(min) * scale + offset >= 0, "the size {} is negative where {} is {}; raise its min", size,
                      name, min);
  return size;
}

Symbol& Symbol::mapped(Size factor, Size term) {
  require<ValueError>(factor > 0, "expected a positive factor for the size {}, but got {}", name, factor);
  scale = (factor * scale).value();
  offset = (factor * offset + term).value();
  return *this;
}

bool Guard::holds(const Bindings& bindings) const {
  return compare(substitute(left, bindings).value(), relation, substitute(right, bindings).value());
}

std::string Guard::origin() const {
  return operation + (operation.empty() || location.empty() ? "" : " at ") + readable_location(location);
}

std::string to_string(const Guard& guard) {
  constexpr std::array kSigns{"==", "!=", "<", ">="};
  return text("{} {} {}", guard.left, kSigns[static_cast<size_t>(guard.relation)], guard.right);
}

Deciding::Deciding(Guard::Stake stake) : stake_(stake), outer_(std::exchange(current_decision, this)) {}
Deciding::~Deciding() { current_decision = outer_; }

GuardScope::GuardScope(Bindings bindings)
    : bindings_(std::move(bindings)), outer_(std::exchange(current_scope, this)) {}
GuardScope::~GuardScope() { current_scope = outer_; }
GuardScope* GuardScope::current() { return current_scope; }

std::vector<Guard> GuardScope::guards() const {
  std::vector<Guard> guards = guards_;
  std::erase_if(guards, [&](const Guard& guard) { return guard.stake == Guard::Stake::aliasing && !shows_aliasing_; });
  return guards;
}

void GuardScope::add(Guard guard) {
  const auto is_same = [&](const Guard& each) {
    return each.relation == guard.relation && provably_equal({each.left, each.right}, {guard.left, guard.right});
  };
  const auto covers = [&](const Guard& each) {
    return is_same(each) && (each.stake == guard.stake || each.stake == Guard::Stake::result);
  };
  if (std::ranges::any_of(guards_, covers)) return;
  if (guard.stake == Guard::Stake::result) std::erase_if(guards_, is_same);
  guard.operation = ErrorContext::name();
  guard.location = source_location();
  guards_.push_back(std::move(guard));
}

}  // namespace plait
