#include <cmath>

#include "rewrite/algebra/passes.h"
#include "rewrite/patterns.h"

namespace plait::rewrite {
namespace {

using namespace ir;

constexpr double kMargin = 0.1;

/// `base * factor`, where `factor` lacks an axis of the product.
struct Scaled {
  Indexed base;
  Indexed factor;
};

/// The result keeps the order of axes of the node that it is for.
Indexed combine(const Primitive& primitive, const Indexed& a, const Indexed& b) {
  const auto [left, right] = aligned(a, b);
  Ints labels = left.labels;
  std::ranges::sort(labels);
  return {apply(primitive, {arranged(left, labels), arranged(right, labels)}), labels};
}

class Collection {
 public:
  explicit Collection(Editor& editor) : editor_(editor) {}

  void run() {
    const std::unordered_set<int64_t> exact = needing_last_bit(editor_.graph());
    for (const Node* node : editor_.graph().nodes()) {
      const auto& [dtype, shape] = node->types()[0];
      if (!node->primitive().elementwise || !is_floating(dtype) || !reassociates(dtype) || exact.contains(node->id()))
        continue;
      std::optional<Scaled> scaled = of(*node);
      if (!scaled || scaled->factor.labels.size() >= shape.size()) continue;
      scaled->factor.value = editor_.simplifier()(scaled->factor.value);
      if (is_extreme(scaled->factor.value)) continue;
      if (std::ranges::any_of(node->inputs(), [&](const Value& x) { return scaled_.contains(x.id()); })) {
        const Edit edit{node->output(),
                        place(combine(kMul, scaled->base, scaled->factor), range(std::ssize(shape)), shape)};
        editor_.offer({&edit, 1}, kMargin);
      }
      scaled_.emplace(node->id(), *std::move(scaled));
    }
  }

 private:
  /// Large steps of scale are taken one by one on purpose.
  static bool is_extreme(const Value& factor) {
    const std::optional<Scalar> number = uniform_value(factor);
    return number && !(std::abs(std::log2(std::abs(number->to_double()))) < 60);
  }

  Scaled read(const Value& x) const {
    const auto found = scaled_.find(x.id());
    return found != scaled_.end() ? found->second : Scaled{peel(in_order(x)), {literal(1, x.dtype())}};
  }

  std::optional<Scaled> of(const Node& node) const {
    auto core = [&](int64_t i) { return peel(in_order(node.input(i))); };
    if (node.is(kNeg)) {
      const auto [base, factor] = read(node.input(0));
      return Scaled{base, {-factor.value, factor.labels}};
    }
    if (node.is(kMul) || (node.is(kDiv) && scaled_.contains(node.input(0).id()))) {
      const int64_t large = node.is(kMul) && core(1).labels.size() > core(0).labels.size() ? 1 : 0;
      const auto [base, factor] = read(node.input(large));
      const bool fits = std::ssize(either(factor.labels, core(1 - large).labels)) < node.output().rank();
      if (fits) return Scaled{base, combine(node.primitive(), factor, core(1 - large))};
      return node.is(kMul) ? std::optional(Scaled{core(large), core(1 - large)}) : std::nullopt;
    }

    const bool chooses = is_any(node, {&kWhere, &kSelect});
    if (!chooses && !is_any(node, {&kAdd, &kSub})) return std::nullopt;
    const Scaled a = read(node.input(chooses ? 1 : 0));
    const Scaled b = read(node.inputs().back());
    if (a.base != b.base) return std::nullopt;
    if (!chooses) {
      // Compensated arithmetic subtracts constant multiples to find their rounding errors.
      if (node.is(kSub) && uniform_value(a.factor.value) && uniform_value(b.factor.value)) return std::nullopt;
      return Scaled{a.base, combine(node.primitive(), a.factor, b.factor)};
    }
    const Ints labels = either(either(core(0).labels, a.factor.labels), b.factor.labels);
    auto spread = [&](const Indexed& x) { return place(x, labels, pick(node.types()[0].shape, labels)); };
    return Scaled{a.base, {reapply(node, {spread(core(0)), spread(a.factor), spread(b.factor)})[0], labels}};
  }

  Editor& editor_;
  /// Their labels are the axes of the values that they stand for.
  ValueMap<Scaled> scaled_;
};

}  // namespace

void collect_factors(Editor& editor) { Collection(editor).run(); }

}  // namespace plait::rewrite
