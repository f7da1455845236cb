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

/// Whether one unit in the last place of an input can change `node`'s result by a step: floor(49 * (1 / 49)) is 0.
bool is_discontinuous(const Node& node) {
  if (node.is(kConvert)) return !is_inexact(node.types()[0].dtype);
  return is_any(node, {&kFloor, &kRound, &kRem, &kSign, &kEqual, &kNotEqual, &kLess, &kLessEqual, &kArgsort});
}

}  // namespace

std::optional<Graph> use_reciprocals(const Graph& graph) {
  std::unordered_set<int64_t> exact;
  std::unordered_set<int64_t> chosen;
  for (auto each = graph.nodes().rbegin(); each != graph.nodes().rend(); ++each) {
    const Node& node = **each;
    // A contraction or a sum rounds in an order of its own, so nothing behind it can count on a last bit.
    const bool is_exact = exact.contains(node.id()) && !node.is(kContract) && !is_sum(node);
    if (is_exact || is_discontinuous(node)) {
      for (const Value& input : node.inputs()) exact.insert(input.node().id());
    }
    const DType dtype = node.types()[0].dtype;
    if (!node.is(kDiv) || is_exact || (dtype != float32 && dtype != float64)) continue;
    const Value divisor = peel(in_order(node.input(1))).value;
    if (divisor.rank() < node.output().rank() && has_reciprocal(divisor)) chosen.insert(node.id());
  }
  if (chosen.empty()) return std::nullopt;
  return rebuild(graph, [&](const Node& node, Values inputs) {
    return chosen.contains(node.id()) ? Values{inputs[0] * (1 / inputs[1])} : reapply(node, std::move(inputs));
  });
}

}  // namespace plait::rewrite
