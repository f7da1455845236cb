// The passes that make branches and loops ready to compile.

#include <algorithm>
#include <unordered_set>

#include "primitives/builder.h"
#include "transforms/control_flow.h"
#include "transforms/linear_maps.h"
#include "transforms/subgraphs.h"

namespace plait::ir {
namespace {

using Ids = std::unordered_set<int64_t>;

bool has_control_flow(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return is_control_flow(*node); });
}

Flags among(const Ids& ids, const Values& values) {
  Flags flags;
  for (const Value& value : values) flags.push_back(ids.contains(value.id()));
  return flags;
}

/// What is needed of a branch or a loop.
struct Needs {
  Flags inputs;
  Flags results;
};

Ids needed_values(const Graph& graph, const Values& results);

Needs needs_of(const Node& node, const Ids& needed_outside) {
  const Graph& body = *node[attr::body];
  Needs needs{.results = among(needed_outside, node.outputs())};
  if (node.is(kWhile) || flagged(needs.results).empty()) needs.results[0] = true;
  if (node.is(kWhile) && node[attr::by_example]) needs.results[1] = true;
  for (Flags before; before != needs.results;) {
    before = needs.results;
    needs.inputs = among(needed_values(body, pick(body.results(), flagged(needs.results))), body.parameters());
    for (int64_t i = 0; i < carry_count(node); ++i) {
      if (needs.inputs[i] || needs.results[i]) needs.inputs[i] = needs.results[i] = true;
    }
  }
  if (node.is(kWhen)) needs.inputs[0] = true;
  return needs;
}

/// The values that `results` and the effects of `graph` need.
Ids needed_values(const Graph& graph, const Values& results) {
  Ids needed;
  auto need = [&](const Values& values) {
    for (const Value& value : values) needed.insert(value.id());
  };
  need(results);
  for (const Node* node : Nodes(graph.nodes().rbegin(), graph.nodes().rend())) {
    if (!has_effect(*node) && flagged(among(needed, node->outputs())).empty()) continue;
    need(is_control_flow(*node) ? pick(node->inputs(), flagged(needs_of(*node, needed).inputs)) : node->inputs());
  }
  return needed;
}

Values pruned(const Node& node, const Values& inputs, const Needs& needs) {
  const Graph& body = *node[attr::body];
  const Ints kept_inputs = flagged(needs.inputs);
  const Ints kept_results = flagged(needs.results);
  const Graph inner = prune_control_flow({body.parameters(), pick(body.results(), kept_results), body.effects()});
  Attributes attributes = node.attributes().with(attr::body(
      std::make_shared<const Graph>(pick(inner.parameters(), kept_inputs), inner.results(), inner.effects())));

  auto kept_among = [&](int64_t begin, int64_t count) {
    return std::ssize(flagged(part(needs.inputs, begin, begin + count)));
  };
  if (!node.is(kWhen)) attributes = attributes.with(attr::carries(kept_among(0, carry_count(node))));
  if (node.is(kScan))
    attributes = attributes.with(attr::sequences(kept_among(carry_count(node), sequence_count(node))));

  // Only nodes that are not needed either read these zeros.
  Values results;
  for (const Type& type : node.types()) results.push_back(zeros(type));
  const Values kept = apply_all(node.primitive(), pick(inputs, kept_inputs), std::move(attributes));
  for (size_t i = 0; i < kept.size(); ++i) results[kept_results[i]] = kept[i];
  return results;
}

/// Whether checks are all the effects of `body`, and it ends whatever garbage a failed one lets through.
bool only_checks(const Graph& body) {
  auto may_not_end = [](const Node* node) { return is_control_flow(*node); };
  return !body.effects().empty() && std::ranges::none_of(body.nodes(), may_not_end) &&
         std::ranges::all_of(body.effects(), [](const Value& effect) { return effect.is(kCheck); });
}

/// The scan `node` with `body`, whose checks it makes afterwards, for all steps at once. That leaves the body pure.
Values with_checks_outside(const Node& node, Values inputs, const Graph& body) {
  Values results = body.results();
  for (const Value& check : body.effects()) results = join(std::move(results), check.node().inputs());
  const auto pure = std::make_shared<const Graph>(body.parameters(), std::move(results));
  const Values outputs = apply_all(kScan, std::move(inputs), node.attributes().with(attr::body(pure)));

  auto next = outputs.begin() + std::ssize(body.results());
  for (const Value& check : body.effects()) {
    Values stacked;
    for (size_t i = 0; i < check.node().inputs().size(); ++i, ++next) {
      stacked.push_back(node[attr::reverse] ? flip(*next, {0}) : *next);
    }
    apply(kCheck, std::move(stacked), check.node().attributes());
  }
  return part(outputs, 0, std::ssize(body.results()));
}

}  // namespace

Graph prune_control_flow(const Graph& graph) {
  if (!has_control_flow(graph)) return graph;
  const Ids needed = needed_values(graph, graph.results());
  return rebuild(graph, [&](const Node& node, Values inputs) {
    return is_control_flow(node) ? pruned(node, inputs, needs_of(node, needed)) : reapply(node, std::move(inputs));
  });
}

Graph rewrite_bodies(const Graph& graph, const std::function<Graph(const Graph&, int64_t)>& rewrite) {
  if (!has_control_flow(graph)) return graph;
  return prune_control_flow(rebuild(graph, [&](const Node& node, Values inputs) {
    if (!is_control_flow(node)) return reapply(node, std::move(inputs));
    const Graph& body = *node[attr::body];
    Values arguments = body.parameters();
    for (int64_t i = carry_count(node) + sequence_count(node); i < std::ssize(inputs); ++i) {
      if (inputs[i].node().is_constant() || inputs[i].is(kCapture)) arguments[i] = inputs[i];
    }
    const auto informed = [&] {
      EffectScope scope;
      Values results = call(body, arguments);
      return Graph(body.parameters(), std::move(results), scope.take());
    }();
    const int64_t steps = node.is(kScan) ? estimate(node[attr::size]) : 1;
    const auto rewritten = std::make_shared<const Graph>(rewrite_bodies(rewrite(informed, steps), rewrite));
    if (node.is(kScan) && only_checks(*rewritten)) return with_checks_outside(node, std::move(inputs), *rewritten);
    return apply_all(node.primitive(), std::move(inputs), node.attributes().with(attr::body(rewritten)));
  }));
}

}  // namespace plait::ir
