#include <algorithm>
#include <unordered_set>

#include "core/require.h"
#include "ir/graph.h"

// A graph is valid if
//  1. its parameters are distinct `parameter` leaves, and it reads no other;
//  2. no size is known to be negative;
//  3. each node's types are those that its primitive infers from its inputs and attributes;
//  4. its effects are the first results of exactly those of its nodes that have an effect, in program order;
//  5. its subgraphs are valid.
// That it is acyclic and defines each value before its uses follows from how values are made.

namespace plait::ir {
namespace {

template <typename... Args>
void expect(bool condition, const Graph& graph, std::string_view pattern, const Args&... args) {
  if (!condition) fail<Error>("invalid graph: {}\n{}", text(pattern, args...), graph);
}

void verify_sizes(const Graph& graph, const Type& type) {
  for (Size size : type.shape) expect(!provably_less(size, 0), graph, "the type {} has a negative size", type);
}

void verify_parameters(const Graph& graph) {
  std::unordered_set<int64_t> seen;
  for (const Value& value : graph.parameters()) {
    expect(value.is(kParameter), graph, "a result of {} is listed as a parameter", value.node().primitive().name);
    expect(seen.insert(value.id()).second, graph, "a parameter of type {} is listed twice", value.type());
    verify_sizes(graph, value.type());
  }
}

void verify_node(const Graph& graph, const Node& node) {
  std::string_view name = node.primitive().name;
  expect(!node.is(kParameter), graph, "it reads a parameter of type {} that is not its own", node.types()[0]);
  if (node.is(kCapture)) return;

  Types inferred = node.primitive().infer(node.inputs(), node.attributes());
  expect(inferred.size() == node.types().size(), graph, "{} has {} results, but infers {}", name, node.types().size(),
         inferred.size());
  for (size_t i = 0; i < inferred.size(); ++i) {
    expect(provably_equal(inferred[i], node.types()[i]), graph, "{} has the type {}, but infers {}", name,
           node.types()[i], inferred[i]);
    verify_sizes(graph, inferred[i]);
  }
  for (const Attribute& item : node.attributes().items()) {
    if (const auto* subgraph = std::get_if<GraphRef>(&item.value); subgraph != nullptr && *subgraph) verify(**subgraph);
  }
}

}  // namespace

void verify(const Graph& graph) {
  verify_parameters(graph);
  Values effects;
  for (const Node* node : graph.nodes()) {
    verify_node(graph, *node);
    if (has_effect(*node)) effects.push_back(node->output());
  }
  expect(effects == graph.effects(), graph, "its {} listed effects are not its {} nodes with effects, in program order",
         graph.effects().size(), effects.size());
}

}  // namespace plait::ir
