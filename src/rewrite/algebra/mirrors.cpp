#include "rewrite/algebra/mirrors.h"

#include "rewrite/algebra/form.h"
#include "rewrite/patterns.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// These keep a comparison cheap. One layer's tangent is well within them.
constexpr size_t kMostPartners = 8;
constexpr int kMostSteps = 200;
constexpr size_t kMostTerms = 32;

/// Multiplies out sums and products, down to the values that `is_leaf` accepts.
class Expansion {
 public:
  explicit Expansion(std::function<bool(const Value&)> is_leaf) : is_leaf_(std::move(is_leaf)) {}

  Form operator()(const Indexed& x) {
    const Indexed core = peel(x);
    const Node& node = core.value.node();
    const std::optional<Scalar> divisor = node.is(kDiv) ? uniform_value(node.input(1)) : std::nullopt;
    const bool is_polynomial = is_any(node, {&kNeg, &kAdd, &kSub, &kMul}) || is_sum(node) || divisor;
    if (is_leaf_(core.value) || !is_polynomial || ++steps_ > kMostSteps) return Form::of(core);
    const Ints axes = range(node.input(0).rank());
    auto input = [&](int64_t i) { return (*this)(in_order(node.input(i))); };
    Form form = input(0);
    if (node.is(kReduce)) {
      form = summed(std::move(form), node[attr::axes], pick(node.input(0).shape(), node[attr::axes]), x.value.dtype());
      return relabelled(std::move(form), without(axes, node[attr::axes]), core.labels);
    }
    if (divisor) {
      for (Term& term : form.terms) term.coefficient /= divisor->to_double();
    } else if (node.is(kNeg)) {
      form = -form;
    } else {
      form = node.is(kMul) ? form * input(1) : form + (node.is(kSub) ? -input(1) : input(1));
    }
    return form.terms.size() > kMostTerms ? Form::of(core) : relabelled(std::move(form), axes, core.labels);
  }

 private:
  std::function<bool(const Value&)> is_leaf_;
  int steps_ = 0;
};

}  // namespace

Mirrors::Mirrors(const Editor& editor) : editor_(editor) {
  for (const Node* node : editor.graph().nodes()) {
    for (int64_t i = 0; i < 2 && node->is(kContract); ++i) {
      Values& partners = partners_[node->input(i).id()];
      if (partners.size() < kMostPartners) partners.push_back(node->input(1 - i));
    }
  }
}

Value Mirrors::recognize(const Value& x, const Value& matrix) const {
  const Indexed core = peel(in_order(editor_.simplifier()(x)));
  if (editor_.uses(core.value.node()) > 0 || !partners_.contains(matrix.id())) return x;

  std::unordered_set<int64_t> leaves;
  const Form own = Expansion([&](const Value& y) {
    // A negation may have moved to another factor on the other side.
    if (editor_.uses(y.node()) > 0 && !y.is(kNeg)) leaves.insert(y.id());
    return leaves.contains(y.id());
  })(core);
  for (const Value& partner : partners_.at(matrix.id())) {
    if (!provably_equal(partner.type(), core.value.type())) continue;
    const Form difference =
        own + -Expansion([&](const Value& y) { return leaves.contains(y.id()); })({partner, core.labels});
    if (std::ranges::all_of(difference.terms, [](const Term& term) { return term.coefficient == 0; })) {
      return place({partner, core.labels}, range(x.rank()), x.shape());
    }
  }
  return x;
}

}  // namespace plait::rewrite
