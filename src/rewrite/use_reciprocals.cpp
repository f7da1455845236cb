#include <cmath>
#include <unordered_set>

#include "rewrite/passes.h"
#include "rewrite/patterns.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// Whether 1 / `number` keeps its precision in either floating dtype.
bool has_reciprocal(double number) { return std::abs(number) > 1e-30 && std::abs(number) < 1e30; }

/// A square root halves the exponent, so its reciprocal overflows only at zero, as the quotient does.
bool has_reciprocal(const Value& divisor) {
  return divisor.is(kSqrt) || (divisor.is(kLiteral) && has_reciprocal(divisor.node()[attr::number].to_double()));
}

}  // namespace

std::optional<Graph> use_reciprocals(const Graph& graph) {
  const std::unordered_set<int64_t> exact = needing_last_bit(graph);
  ValueMap<int> quotients;
  for (const Node* node : graph.nodes()) {
    if (node->is(kDiv)) ++quotients[node->input(1).id()];
  }
  std::unordered_set<int64_t> chosen;
  for (const Node* each : graph.nodes()) {
    const Node& node = *each;
    const DType dtype = node.types()[0].dtype;
    if (!node.is(kDiv) || exact.contains(node.id()) || (dtype != float32 && dtype != float64)) continue;
    const Value divisor = peel(in_order(node.input(1))).value;
    const bool repeats = divisor.rank() < node.output().rank() || quotients.at(node.input(1).id()) > 1;
    if (repeats && has_reciprocal(divisor)) chosen.insert(node.id());
  }
  if (chosen.empty()) return std::nullopt;
  return rebuild(graph, [&](const Node& node, Values inputs) {
    return chosen.contains(node.id()) ? Values{inputs[0] * (1 / inputs[1])} : reapply(node, std::move(inputs));
  });
}

}  // namespace plait::rewrite
