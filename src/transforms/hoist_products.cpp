// The gradient of a weight that a scan reads is a carry, to which each step adds an outer product: a pass over the
// whole weight for one multiplication an element. With the factors of all steps stacked, it is one matrix product.

#include <algorithm>
#include <optional>

#include "core/symbols.h"
#include "primitives/indexed.h"
#include "transforms/control_flow.h"

namespace plait::ir {
namespace {

/// How many times larger than its factors a product has to be.
constexpr int64_t kLeastExpansion = 8;
/// The factors of one product, over all steps, may have so many elements.
constexpr int64_t kMostStackedElements = int64_t{1} << 24;

struct Product {
  Indexed left, right;
};

/// Adds the terms of the sum `x` to `terms`. A partial sum that something else reads counts as one.
void collect_terms(Indexed x, const ValueMap<int>& uses, std::vector<Indexed>& terms) {
  const Indexed inner = untransposed(x);
  if (!inner.value.is(kAdd) || uses.at(x.value.id()) > 1 || uses.at(inner.value.id()) > 1) {
    terms.push_back(std::move(x));
    return;
  }
  for (const Value& input : inner.value.node().inputs()) collect_terms({input, inner.labels}, uses, terms);
}

/// The labels of `term` are its axes. The next is left free for the steps, and those that it sums over come after.
std::optional<Product> as_product(const Indexed& term) {
  const Indexed inner = untransposed(term);
  const Node& node = inner.value.node();
  if (node.is(kMul)) return Product{peel({node.input(0), inner.labels}), peel({node.input(1), inner.labels})};
  if (!node.is(kContract)) return std::nullopt;
  const auto operand = [&](int index, Ints labels) {
    for (int64_t& label : labels) {
      const int64_t axis = position(node[attr::result], label);
      label = axis >= 0 ? inner.labels[axis] : term.value.rank() + 1 + label;
    }
    return untransposed({node.input(index), std::move(labels)});
  };
  return Product{operand(0, node[attr::left]), operand(1, node[attr::right])};
}

bool is_worth_stacking(const Product& product, const Value& sum, Size steps) {
  const int64_t elements = estimate(numel(product.left.value.shape()) + numel(product.right.value.shape()));
  const bool spans_the_sum = without(range(sum.rank()), either(product.left.labels, product.right.labels)).empty();
  return spans_the_sum && elements > 0 && elements <= estimate(numel(sum.shape())) / kLeastExpansion &&
         estimate(steps) <= kMostStackedElements / elements;
}

/// What one step adds to a carry.
struct Increment {
  std::vector<Product> products;
  /// The carry with the other terms.
  Value rest;
};

/// Without products unless the steps do nothing with the carry but add to it.
Increment increment_of(const Graph& body, int64_t carry, const ValueMap<int>& uses, Size steps) {
  const Value& sum = body.parameters()[carry];
  std::vector<Indexed> terms;
  collect_terms(in_order(body.results()[carry]), uses, terms);
  const auto own = std::ranges::find_if(terms, [&](const Indexed& term) {
    return untransposed(term) == in_order(sum) && uses.at(term.value.id()) == 1 && uses.at(sum.id()) == 1;
  });
  if (own == terms.end() || !is_inexact(sum.dtype())) return {};
  terms.erase(own);

  Increment increment{.rest = sum};
  for (const Indexed& term : terms) {
    if (const std::optional<Product> product = as_product(term); product && is_worth_stacking(*product, sum, steps)) {
      increment.products.push_back(*product);
    } else {
      increment.rest = increment.rest + arranged(term, range(sum.rank()));
    }
  }
  return increment;
}

Values with_products_outside(const Node& loop, const Values& inputs, const Graph& body) {
  const ValueMap<int> uses = count_uses(body);
  std::vector<Increment> increments;
  Values results = body.results();
  for (int64_t carry = 0; carry < carry_count(loop); ++carry) {
    const Increment& increment = increments.emplace_back(increment_of(body, carry, uses, loop[attr::size]));
    if (!increment.products.empty()) results[carry] = increment.rest;
    for (const auto& [left, right] : increment.products) results.insert(results.end(), {left.value, right.value});
  }
  const auto stacking = std::make_shared<const Graph>(body.parameters(), std::move(results), body.effects());
  Values outputs = apply_all(kScan, inputs, loop.attributes().with(attr::body(stacking)));

  auto stack = outputs.begin() + std::ssize(body.results());
  for (int64_t carry = 0; carry < carry_count(loop); ++carry) {
    Value& sum = outputs[carry];
    const int64_t step = sum.rank();
    if (increments[carry].rest == body.parameters()[carry]) sum = inputs[carry];
    for (const auto& [left, right] : increments[carry].products) {
      const Indexed lefts{*stack++, inserted(left.labels, 0, step)};
      const Indexed rights{*stack++, inserted(right.labels, 0, step)};
      const Value total = multiply(lefts, rights, range(step)).value;
      sum = sum.is(kZeros) ? total : sum + total;
    }
  }
  return part(outputs, 0, std::ssize(body.results()));
}

}  // namespace

Graph hoist_products(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), [](const Node* node) { return is_control_flow(*node); })) return graph;
  return prune_control_flow(rebuild(graph, [](const Node& node, Values inputs) {
    if (!is_control_flow(node)) return reapply(node, std::move(inputs));
    const auto body = std::make_shared<const Graph>(hoist_products(*node[attr::body]));
    if (node.is(kScan)) return with_products_outside(node, inputs, *body);
    return apply_all(node.primitive(), std::move(inputs), node.attributes().with(attr::body(body)));
  }));
}

}  // namespace plait::ir
