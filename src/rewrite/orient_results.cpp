#include "rewrite/passes.h"
#include "rewrite/patterns.h"

namespace plait::rewrite {
namespace {

using namespace ir;

constexpr int kDeepestExpression = 4;

/// `x` over the axes of `shape`, computed in that order. Null if it would have to read a large value transposed, or
/// compute again one that has more uses than the `reads` of its user.
Value oriented(const Indexed& x, const Shape& shape, const ValueMap<int>& uses, int64_t reads = 1, int depth = 0) {
  const auto [value, labels] = peel(x);
  const Ints axes = range(std::ssize(shape));
  const Node& node = value.node();
  if (labels.size() < axes.size() || labels == axes) return place({value, labels}, axes, shape);
  if (uses.at(x.value.id()) > reads || uses.at(value.id()) > reads || depth == kDeepestExpression) return {};
  if (node.is(kContract)) {
    const Ints result = pick(node[attr::result], inverse_permutation(labels));
    return apply(kContract, node.inputs(), node.attributes().with(attr::result(result)));
  }
  if (const std::optional<Diagonal> diagonal = as_diagonal({value, labels})) {
    const auto [first, second] = std::minmax(diagonal->label, diagonal->twin);
    const Value line = arranged(identify(diagonal->values, second, first), without(axes, {second}));
    return embed_diagonal(line, first, second);
  }
  if (!node.primitive().elementwise) return {};
  Values inputs;
  for (const Value& input : node.inputs()) {
    const int64_t first = std::ranges::find(node.inputs(), input) - node.inputs().begin();
    const int64_t count = std::ranges::count(node.inputs(), input);
    inputs.push_back(first < std::ssize(inputs) ? inputs[first]
                                                : oriented({input, labels}, shape, uses, count, depth + 1));
    if (!inputs.back()) return {};
  }
  return reapply(node, std::move(inputs))[0];
}

}  // namespace

Graph orient_results(const Graph& graph) {
  const ValueMap<int> uses = count_uses(graph);
  Values results = graph.results();
  for (Value& result : results) {
    if (!result.is(kTranspose)) continue;
    if (const Value direct = oriented(in_order(result), result.shape(), uses)) result = direct;
  }
  return {graph.parameters(), std::move(results), graph.effects()};
}

}  // namespace plait::rewrite
