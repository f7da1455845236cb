#include "ir/graph.h"

#include <algorithm>
#include <limits>

#include "core/axes.h"
#include "core/require.h"
#include "core/size_expression.h"
#include "ir/value_table.h"

namespace plait::ir {
namespace {

thread_local EffectScope* current_scope = nullptr;

/// The nodes that `roots` reach through the values that `follows` accepts, in program order.
template <typename Follows>
Nodes walk(const Values& roots, Follows follows) {
  // The latest node is visited first. Its users came before it, so all its entries are adjacent and no set is needed.
  using Entry = std::pair<int64_t, const Node*>;
  auto earlier = [](const Entry& a, const Entry& b) { return a.first < b.first; };
  std::vector<Entry> frontier;
  auto reach = [&](const Values& values) {
    for (const Value& value : values) {
      if (!follows(value)) continue;
      frontier.emplace_back(value.node().id(), &value.node());
      std::push_heap(frontier.begin(), frontier.end(), earlier);
    }
  };

  Nodes nodes;
  reach(roots);
  while (!frontier.empty()) {
    std::pop_heap(frontier.begin(), frontier.end(), earlier);
    const Node* node = frontier.back().second;
    frontier.pop_back();
    if (!nodes.empty() && nodes.back() == node) continue;
    nodes.push_back(node);
    reach(node->inputs());
  }
  std::reverse(nodes.begin(), nodes.end());
  return nodes;
}

ValueTable<bool> id_set(const Values& values, const Nodes& room_for = {}) {
  ValueTable<bool> ids(values.size(), room_for);
  for (const Value& value : values) ids.set(value.id(), true);
  return ids;
}

int64_t lowest_id(const Values& values) {
  int64_t lowest = std::numeric_limits<int64_t>::max();
  for (const Value& value : values) lowest = std::min(lowest, value.id());
  return lowest;
}

/// As `nodes_between`, where the nodes of `effects` count as dependent too.
Nodes dependent_nodes(const Values& sources, const Values& roots, const Values& effects) {
  int64_t first_id = std::min(lowest_id(sources), lowest_id(effects));
  ValueTable<bool> source_ids = id_set(sources);
  Nodes nodes = walk(roots, [&](const Value& value) { return value.id() >= first_id && !source_ids.find(value.id()); });

  ValueTable<bool> effect_ids = id_set(effects);
  ValueTable<bool> dependent = id_set(sources, nodes);
  auto is_dependent = [&](const Value& value) { return dependent.find(value.id()) != nullptr; };
  Nodes kept;
  kept.reserve(nodes.size());
  for (const Node* node : nodes) {
    if (!std::ranges::any_of(node->inputs(), is_dependent) && !effect_ids.find(node->id())) continue;
    for (int64_t i = 0; i < std::ssize(node->types()); ++i) dependent.set(node->id() + i, true);
    kept.push_back(node);
  }
  return kept;
}

template <typename Replace>
Values replace_each(const Values& values, const Replace& replace) {
  Values replaced;
  replaced.reserve(values.size());
  for (const Value& value : values) replaced.push_back(replace(value));
  return replaced;
}

Type substitute(Type type, const Bindings& bindings) {
  for (Size& size : type.shape) size = substitute(size, bindings);
  return type;
}

void hash_type(HashBuilder& hash, const Type& type) {
  hash.add(static_cast<int64_t>(type.dtype));
  hash_into(hash, type.shape);
}

}  // namespace

Nodes nodes_behind(const Values& roots, int64_t first_id) {
  return walk(roots, [&](const Value& value) { return value.node().id() >= first_id; });
}

Nodes nodes_between(const Values& sources, const Values& roots) { return dependent_nodes(sources, roots, {}); }

bool has_effect(const Node& node) {
  if (node.primitive().effectful) return true;
  for (const Attribute& item : node.attributes().items()) {
    const auto* graph = std::get_if<GraphRef>(&item.value);
    if (graph != nullptr && *graph && !(*graph)->effects().empty()) return true;
  }
  return false;
}

EffectScope::EffectScope() : outer_(std::exchange(current_scope, this)) {}
EffectScope::~EffectScope() { current_scope = outer_; }

void EffectScope::record(const Value& effect) {
  require<TraceError>(current_scope != nullptr, "{} has an effect, but nothing is being traced that would run it",
                      effect.node().primitive().name);
  current_scope->effects_.push_back(effect);
}

Graph::Graph(Values parameters, Values results, Values effects)
    : parameters_(std::move(parameters)), results_(std::move(results)), effects_(std::move(effects)) {
  ValueTable<bool> parameter_ids = id_set(parameters_);
  nodes_ = walk(join(results_, effects_), [&](const Value& value) { return !parameter_ids.find(value.id()); });
}

Hash Graph::hash() const {
  HashBuilder hash;
  ValueTable<int64_t> numbers(parameters_.size(), nodes_);
  int64_t count = 0;
  auto define = [&](int64_t id, const Type& type) {
    numbers.set(id, count++);
    hash_type(hash, type);
  };
  auto use = [&](const Values& values) {
    hash.add(std::ssize(values));
    for (const Value& value : values) hash.add(*numbers.find(value.id()));
  };

  hash.add(std::ssize(parameters_));
  for (const Value& parameter : parameters_) define(parameter.id(), parameter.type());
  hash.add(std::ssize(nodes_));
  for (const Node* node : nodes_) {
    hash.add(node->primitive().name);
    use(node->inputs());
    node->attributes().hash_into(hash);
    hash.add(std::ssize(node->types()));
    for (int64_t i = 0; i < std::ssize(node->types()); ++i) define(node->id() + i, node->types()[i]);
  }
  use(results_);
  use(effects_);
  return hash.finish();
}

Closure close_over(const Values& parameters, const Values& results, const Values& effects) {
  Nodes inside = dependent_nodes(parameters, join(results, effects), effects);
  size_t uses = parameters.size() + results.size();
  for (const Node* node : inside) uses += node->inputs().size();
  ValueTable<Value> inner(uses, inside);

  Values inner_parameters;
  auto add_parameter = [&](const Value& outer, const Value& stand_in) {
    inner.set(outer.id(), stand_in);
    inner_parameters.push_back(stand_in);
    return stand_in;
  };
  for (const Value& outer : parameters) {
    bool is_usable = outer.is(kParameter) && !inner.find(outer.id());
    add_parameter(outer, is_usable ? outer : parameter(outer.type()));
  }

  Values captured;
  auto move_inside = [&](const Value& outer) {
    if (const Value* known = inner.find(outer.id())) return *known;
    if (outer.node().is_constant()) return outer;
    captured.push_back(outer);
    return add_parameter(outer, parameter(outer.type()));
  };

  // Every node is copied, changed or not, because only then do the new ids keep the program order.
  Values inner_effects;
  for (const Node* node : inside) {
    const OriginScope origin(node->origin());
    auto copy = std::make_shared<const Node>(node->primitive(), replace_each(node->inputs(), move_inside),
                                             node->attributes(), node->types());
    for (int i = 0; i < std::ssize(node->types()); ++i) {
      if (!inner.find(node->id() + i)) inner.set(node->id() + i, {copy, i});
    }
    if (has_effect(*copy)) inner_effects.emplace_back(copy, 0);
  }
  Values inner_results = replace_each(results, move_inside);
  return {
      std::make_shared<const Graph>(std::move(inner_parameters), std::move(inner_results), std::move(inner_effects)),
      std::move(captured)};
}

Closure trace(const Types& types, const Function& function) {
  Values parameters;
  parameters.reserve(types.size());
  for (const Type& type : types) parameters.push_back(parameter(type));
  EffectScope scope;
  Values results = function(parameters);
  return close_over(parameters, results, scope.effects());
}

Values call(const Graph& graph, const Values& arguments, const NodeRule& rule) {
  require<Error>(arguments.size() == graph.parameters().size(), "the graph takes {} arguments, but got {}",
                 graph.parameters().size(), arguments.size());
  ValueTable<Value> values(arguments.size(), graph.nodes());
  for (size_t i = 0; i < arguments.size(); ++i) values.set(graph.parameters()[i].id(), arguments[i]);
  auto look_up = [&](const Value& value) { return *values.find(value.id()); };

  for (const Node* node : graph.nodes()) {
    const OriginScope origin(node->origin());
    Values outputs = rule(*node, replace_each(node->inputs(), look_up));
    require<Error>(outputs.size() == node->types().size(), "the rule for {} gave {} results instead of {}",
                   node->primitive().name, outputs.size(), node->types().size());
    for (int64_t i = 0; i < std::ssize(outputs); ++i) values.set(node->id() + i, std::move(outputs[i]));
  }
  return replace_each(graph.results(), look_up);
}

Graph rebuild(const Graph& graph, const NodeRule& rule) {
  EffectScope scope;
  Values results = call(graph, graph.parameters(), rule);
  return {graph.parameters(), std::move(results), scope.take()};
}

Graph substitute(const Graph& graph, const Bindings& bindings) {
  Values parameters = replace_each(
      graph.parameters(), [&](const Value& original) { return parameter(substitute(original.type(), bindings)); });
  Values effects;
  // The types are substituted, not inferred again: a host function declares its own, symbols and all.
  Values results = call(graph, parameters, [&](const Node& node, Values inputs) {
    Types types;
    for (const Type& type : node.types()) types.push_back(substitute(type, bindings));
    auto copy = std::make_shared<const Node>(node.primitive(), std::move(inputs),
                                             node.attributes().substituted(bindings), std::move(types));
    if (has_effect(*copy)) effects.emplace_back(copy, 0);
    return copy->outputs();
  });
  return {std::move(parameters), std::move(results), std::move(effects)};
}

ValueMap<int> count_uses(const Graph& graph) {
  ValueMap<int> uses;
  uses.reserve(graph.parameters().size() + graph.nodes().size());
  for (const Node* node : graph.nodes()) {
    for (const Value& input : node->inputs()) ++uses[input.id()];
  }
  for (const Value& result : graph.results()) ++uses[result.id()];
  return uses;
}

}  // namespace plait::ir
