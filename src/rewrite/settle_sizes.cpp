#include "rewrite/settle_sizes.h"

#include <algorithm>
#include <optional>

namespace plait::rewrite {
namespace {

/// Extents that are always equal but spelled differently, as n and n / 2 + (n + 1) / 2, compare without a guard.
void guard_respellings(const ir::Node& node) {
  Shape seen;
  auto meet = [&](const Shape& shape) {
    for (const Size& a : shape) {
      if (!a.is_symbolic() || std::ranges::any_of(seen, [&](const Size& b) { return provably_equal(a, b); })) continue;
      for (const Size& b : seen) {
        if (provably_less(a - 1, b) && provably_less(b - 1, a))
          GuardScope::current()->add({a, Guard::Relation::equal, b});
      }
      seen.push_back(a);
    }
  };
  for (const ir::Value& input : node.inputs()) meet(input.shape());
  for (const ir::Type& type : node.types()) meet(type.shape);
}

/// Runs every shape rule again, and compares what it gives with the node's types, so that each records its guards.
void compare_shapes(const ir::Graph& graph) {
  for (const ir::Node* node : graph.nodes()) {
    if (node->inputs().empty()) continue;
    const ir::Types inferred = node->primitive().infer(node->inputs(), node->attributes());
    [[maybe_unused]] const bool fits =
        std::ranges::equal(inferred, node->types(), {}, &ir::Type::shape, &ir::Type::shape);
    guard_respellings(*node);
    for (const ir::Attribute& item : node->attributes().items()) {
      const auto* body = std::get_if<ir::GraphRef>(&item.value);
      if (body != nullptr && *body) compare_shapes(**body);
    }
  }
}

std::vector<Guard> assumed_equalities(const ir::Graph& graph, const Bindings& bindings) {
  GuardScope scope(bindings);
  compare_shapes(graph);
  std::vector<Guard> guards = scope.guards();
  std::erase_if(guards, [](const Guard& guard) { return guard.relation != Guard::Relation::equal; });
  return guards;
}

/// A symbol, and a size without it that one of `equalities` says it is.
std::optional<Bindings> solved(const std::vector<Guard>& equalities) {
  for (const Guard& guard : equalities) {
    for (const auto& [symbol, size] : Bindings{{guard.left, guard.right}, {guard.right, guard.left}}) {
      if (is_symbol(symbol) && provably_equal(substitute(size, {{symbol, symbol + 1}}), size))
        return Bindings{{symbol, size}};
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_settled(const ir::Graph& graph) {
  const GuardScope* scope = GuardScope::current();
  return scope == nullptr || scope->bindings().empty() || assumed_equalities(graph, scope->bindings()).empty();
}

SettledGraph settle_sizes(const ir::Graph& graph, const Bindings& bindings) {
  SettledGraph settled{graph};
  // Each round removes a symbol.
  for (std::vector<Guard> assumed; !(assumed = assumed_equalities(settled.graph, bindings)).empty();) {
    const Bindings replacements = solved(assumed).value_or(bindings);
    for (const auto& [symbol, size] : replacements)
      settled.equalities.push_back({symbol, Guard::Relation::equal, size});
    settled.graph = ir::substitute(settled.graph, replacements);
  }
  return settled;
}

}  // namespace plait::rewrite
