#include <cmath>
#include <limits>
#include <unordered_set>

#include "rewrite/passes.h"
#include "rewrite/patterns.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// The rounding errors add up to about what rounding the base twice would cause.
constexpr double kLargestExponent = 32;

/// By squaring, so that several powers of one base share their steps.
Value whole_power(const Value& x, int64_t exponent) {
  if (exponent == 1) return x;
  const Value half = whole_power(x, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * x;
}

Value power(const Value& x, double exponent) {
  const auto whole = static_cast<int64_t>(std::abs(exponent));
  // The reciprocal comes first: a power that overflows would turn a subnormal result into 0.
  auto product = [&](const Value& base) { return whole_power(exponent < 0 ? 1 / base : base, whole); };
  if (exponent == std::floor(exponent)) return product(x);
  // Unlike a square root, a fractional power of -0 or -inf is positive.
  const Value base = select(equal(x, 0) | equal(x, -std::numeric_limits<double>::infinity()), abs(x), x);
  const Value root = exponent < 0 ? 1 / sqrt(base) : sqrt(base);
  return whole == 0 ? root : product(base) * root;
}

std::optional<double> expandable_exponent(const Node& node) {
  const DType dtype = node.types()[0].dtype;
  if (!node.is(kPow) || (dtype != float32 && dtype != float64)) return std::nullopt;
  const Scalar exponent = uniform_value(node.input(1)).value_or(0);
  return is_simple_exponent(exponent) ? std::optional(exponent.to_double()) : std::nullopt;
}

}  // namespace

bool is_simple_exponent(Scalar exponent) {
  const double number = exponent.to_double();
  return exponent.to_complex() == number && number != 0 && std::abs(number) <= kLargestExponent &&
         std::fmod(number, 0.5) == 0;
}

std::optional<Graph> expand_powers(const Graph& graph) {
  auto is_expandable = [](const Node* node) { return expandable_exponent(*node).has_value(); };
  if (std::ranges::none_of(graph.nodes(), is_expandable)) return std::nullopt;
  const std::unordered_set<int64_t> exact = needing_last_bit(graph);
  return rebuild(graph, [&](const Node& node, Values inputs) {
    const std::optional<double> exponent = exact.contains(node.id()) ? std::nullopt : expandable_exponent(node);
    return exponent ? Values{power(inputs[0], *exponent)} : reapply(node, std::move(inputs));
  });
}

}  // namespace plait::rewrite
