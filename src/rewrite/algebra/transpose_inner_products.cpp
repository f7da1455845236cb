#include <map>
#include <unordered_set>

#include "primitives/rules.h"
#include "rewrite/algebra/form.h"
#include "rewrite/algebra/mirrors.h"
#include "rewrite/algebra/passes.h"
#include "rewrite/patterns.h"

// This is reverse mode on one operand of an inner product: the other operand, as an adjoint, travels back through the
// linear nodes that nothing else needs, and the inner product becomes a sum of those taken where it stops.
//
// A Hessian's trace is <ẋ, ġ>, with ġ the tangent of the backward pass. Transposing the backward pass gives the
// forward tangents, which the graph has already. What is left at each nonlinearity is g f''(z) Σ ż².
//
// A whole Hessian is <ẋⱼ, ġᵢ>. The adjoint travels in the same way, with its axis j in the place of i, and leaves
// g f''(z) żᵢ żⱼ.

namespace plait::rewrite {
namespace {

using namespace ir;

/// How many inner products may try their luck on one node. This keeps the time linear.
constexpr int kMostVisits = 4;
constexpr int kDeepestProduct = 8;
constexpr size_t kMostTerms = 8;
constexpr double kMargin = 0.1;

/// A contribution to the adjoint of a node.
struct Share {
  /// The node that it came through, or null for the inner product itself.
  const Node* user;
  Value adjoint;
  /// The axes that become those of the inner product's result.
  Ints kept;
};

class Sweep {
 public:
  /// Along the kept axes at the positions `twins`, the adjoint has indices of its own.
  Sweep(Editor& editor, const Mirrors& mirrors, ValueMap<int>& visits, Ints twins)
      : editor_(editor), mirrors_(mirrors), visits_(visits), twins_(std::move(twins)) {}

  /// The inner product of `x` and `adjoint` as a value of `type`, or null if no contraction is saved. `order` names
  /// its axes by their positions among the `kept` ones and the twins, which follow those.
  Value run(const Value& x, const Value& adjoint, const Ints& kept, const Ints& order, const Type& type) {
    stops_.emplace(x.id(), Stop{x, {{nullptr, adjoint, kept}}});
    for (auto each = stops_.begin(); each != stops_.end(); ++each) pass(each->second);

    // The adjoint need not travel beyond the last contraction that it saves.
    for (auto each = stops_.rbegin(); each != stops_.rend(); ++each) {
      if (!useful_.contains(each->first)) continue;
      for (const Share& share : each->second.shares) {
        if (share.user != nullptr) useful_.insert(share.user->id());
      }
    }
    if (useful_.empty()) return {};

    Form total;
    for (const auto& [id, stop] : stops_) {
      for (const Share& share : stop.shares) {
        if (useful_.contains(id) || !useful_.contains(share.user->id())) continue;
        const std::optional<Form> term = inner_product(stop.value, share);
        if (!term) return {};
        total = total + *term;
      }
    }
    return evaluate(total, order, type);
  }

 private:
  struct Stop {
    Value value;
    std::vector<Share> shares;
  };

  bool exists(const Value& x) const { return editor_.uses(editor_.simplifier().view(x).core.node()) > 0; }

  /// Adds the shares in the order that the graph has added them, if it has.
  Value total_adjoint(const std::vector<Share>& shares) const {
    Values parts;
    for (const Share& share : shares) parts.push_back(share.adjoint);
    while (parts.size() > 1) {
      std::pair<size_t, size_t> chosen{parts.size() - 2, parts.size() - 1};
      for (size_t i = 0; parts.size() > 2 && parts.size() <= kMostTerms && i < parts.size(); ++i) {
        for (size_t j = i + 1; j < parts.size(); ++j) {
          if (exists(parts[i] + parts[j])) chosen = {i, j};
        }
      }
      parts[chosen.first] = parts[chosen.first] + parts[chosen.second];
      parts.erase(parts.begin() + static_cast<int64_t>(chosen.second));
    }
    return parts[0];
  }

  /// The inputs in which to take `node` as linear: for a product, the factor that does not repeat, or else the later.
  static std::vector<Ints> choices(const Node& node) {
    std::vector<Ints> sets = linear_inputs(node);
    auto rank = [&](int i) {
      const Value core = peel(in_order(node.input(i))).value;
      return std::pair(core.rank() == node.output().rank(), core.id());
    };
    if (sets.size() == 2 && rank(0) < rank(1)) std::swap(sets[0], sets[1]);
    return sets;
  }

  void pass(const Stop& stop) {
    const Node& node = stop.value.node();
    const Ints& kept = stop.shares[0].kept;
    const bool is_owned = std::ssize(stop.shares) == editor_.uses(node) && editor_.is_intact(node) &&
                          !needed_.contains(node.id()) &&
                          std::ranges::all_of(stop.shares, [&](const Share& share) { return share.kept == kept; });
    // These drop elements. Their adjoints would multiply them by zero instead, which does not drop a NaN.
    const bool drops = is_any(node, {&kWhere, &kSelect, &kGather, &kDiagonal});
    if (!is_owned || drops || linear_inputs(node).empty() || ++visits_[node.id()] > kMostVisits) return;

    const Value adjoint = total_adjoint(stop.shares);
    auto is_sliced = [](const Share& share) { return share.user != nullptr && share.user->is(kSlice); };
    if (std::ranges::any_of(stop.shares, is_sliced) && !editor_.simplifier().view(adjoint).core.is(kConcat)) return;
    for (Ints linear : choices(node)) {
      std::erase_if(linear, [&](int64_t i) { return node.input(i).is(kZeros); });
      if (pass_to(node, linear, adjoint, kept)) return;
    }
  }

  bool pass_to(const Node& node, const Ints& linear, const Value& adjoint, const Ints& kept) {
    Flags flags(node.inputs().size());
    for (int64_t i : linear) {
      flags[i] = true;
      if (std::ranges::any_of(pick(carried_axes(node, i), kept), [](int64_t axis) { return axis < 0; })) return false;
    }
    for (int64_t i : complement(linear, std::ssize(flags))) {
      const Ints varying = peel(in_order(node.input(i))).labels;
      if (!both(pick(carried_axes(node, i), pick(kept, twins_)), varying).empty()) return false;
    }
    const Value known = node.is(kContract) ? mirrors_.recognize(adjoint, node.input(1 - linear[0])) : adjoint;
    const Tangents adjoints = node.primitive().transpose(node, {{known}}, flags);
    for (int64_t i : linear) {
      if (adjoints[i].is_zero() || (adjoints[i].live && !node.is(kSlice))) return false;
    }
    if (node.is(kContract)) {
      if (!exists(adjoints[linear[0]].value)) return false;
      useful_.insert(node.id());
      needed_.insert(editor_.simplifier().view(adjoints[linear[0]].value).core.id());
    }
    passed_.insert(node.id());
    for (int64_t i : linear) {
      Stop& next = stops_.try_emplace(node.input(i).id(), Stop{node.input(i)}).first->second;
      next.shares.push_back({&node, editor_.simplifier()(adjoints[i].value), pick(carried_axes(node, i), kept)});
    }
    return true;
  }

  /// `x` as a polynomial in the values behind it that are as large as it is, so that the factors which do not vary
  /// along the tangents come out of the sum over them.
  Form expand(const Indexed& x, int depth = 0) const {
    const Indexed core = peel(x);
    const Node& node = core.value.node();
    const bool is_dead = passed_.contains(node.id());
    if (depth == kDeepestProduct || !is_any(node, {&kNeg, &kAdd, &kSub, &kMul})) return Form::of(core);
    auto input = [&](int64_t i) { return peel({node.input(i), core.labels}); };
    auto is_full = [&](int64_t i) { return input(i).labels.size() == core.labels.size(); };
    auto part = [&](int64_t i) { return is_full(i) ? expand(input(i), depth + 1) : Form::of(input(i)); };
    if (node.is(kNeg)) return -part(0);
    if (!is_dead && (!node.is(kMul) || (is_full(0) && is_full(1)))) return Form::of(core);
    const Form form = node.is(kMul) ? part(0) * part(1) : part(0) + (node.is(kSub) ? -part(1) : part(1));
    return form.may_cancel() || form.terms.size() > kMostTerms ? Form::of(core) : form;
  }

  std::optional<Form> inner_product(const Value& x, const Share& share) const {
    const Ints inner = complement(share.kept, x.rank());
    const Ints own = shifted(range(std::ssize(twins_)), x.rank());
    const Ints labels = placed(range(x.rank()), pick(share.kept, twins_), own);
    const Form product = expand({share.adjoint, labels}) * expand(in_order(x));
    if (product.may_cancel()) return std::nullopt;
    const Ints kept = join(share.kept, own);
    return relabelled(summed(product, inner, pick(x.shape(), inner), x.dtype()), kept, range(std::ssize(kept)));
  }

  Editor& editor_;
  const Mirrors& mirrors_;
  ValueMap<int>& visits_;
  Ints twins_;
  /// Latest first, so that each has all its shares when its turn comes.
  std::map<int64_t, Stop, std::greater<>> stops_;
  std::unordered_set<int64_t> passed_;
  /// The contractions that serve as adjoints.
  std::unordered_set<int64_t> needed_;
  /// The contractions that are saved, and the nodes on the way to them.
  std::unordered_set<int64_t> useful_;
};

/// A sum of the product of two operands, of which `result` names the labels that are kept.
struct InnerProduct {
  Indexed a;
  Indexed b;
  Ints result;
};

std::optional<InnerProduct> as_inner_product(const Node& node, const Editor& editor) {
  if (node.is(kContract)) {
    return InnerProduct{{node.input(0), node[attr::left]}, {node.input(1), node[attr::right]}, node[attr::result]};
  }
  if (!is_sum(node) || editor.uses(node.input(0).node()) != 1) return std::nullopt;
  const Node& inner = node.input(0).node();
  const Ints all = range(inner.output().rank());
  std::optional<InnerProduct> product;
  if (inner.is(kMul)) product = {in_order(inner.input(0)), in_order(inner.input(1)), all};
  if (inner.is(kContract)) product = as_inner_product(inner, editor);
  if (product) product->result = omit(product->result, node[attr::axes]);
  return product;
}

/// For each of the labels `extra` of `other`, one of the same extent that only `x` has. Nothing if there is none.
std::optional<Ints> twins_of(const Ints& extra, const Indexed& other, const Indexed& x) {
  Ints twins;
  for (int64_t label : extra) {
    const Ints candidates = without(without(x.labels, other.labels), twins);
    const auto twin = std::find_if(candidates.rbegin(), candidates.rend(), [&](int64_t candidate) {
      return provably_equal(x.extent(candidate), other.extent(label));
    });
    if (twin == candidates.rend()) return std::nullopt;
    twins.push_back(*twin);
  }
  return twins;
}

}  // namespace

void transpose_inner_products(Editor& editor) {
  const Mirrors mirrors(editor);
  ValueMap<int> visits;
  const Nodes& nodes = editor.graph().nodes();
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    const Node& node = **each;
    const Type& type = node.types()[0];
    std::optional<InnerProduct> product = as_inner_product(node, editor);
    if (!product || !is_floating(type.dtype) || !reassociates(type.dtype)) continue;
    for (const auto& [x, other] : {std::pair(product->a, product->b), std::pair(product->b, product->a)}) {
      const Shape& shape = x.value.shape();
      if (!editor.is_intact(node) || editor.uses(x.value.node()) != 1) continue;
      const Ints extra = without(other.labels, x.labels);
      const std::optional<Ints> twins = twins_of(extra, other, x);
      const Ints shared = without(product->result, extra);
      const Ints kept = positions(x.labels, shared);
      if (!twins || !without(join(extra, *twins), product->result).empty()) continue;
      if (!std::ranges::all_of(omit(shape, kept), is_nonempty)) continue;
      const Ints labels = placed(other.labels, positions(other.labels, extra), *twins);
      const Value adjoint = place({other.value, labels}, x.labels, shape);
      const Ints order = positions(join(shared, extra), product->result);
      Sweep sweep(editor, mirrors, visits, positions(shared, *twins));
      const Edit edit{node.output(), sweep.run(x.value, adjoint, kept, order, type)};
      if (edit.replacement) editor.offer({&edit, 1}, kMargin);
    }
  }
}

}  // namespace plait::rewrite
