// Elementwise arithmetic that has a faster spelling in ONNX Runtime.

#include <cmath>

#include "onnx/decompose.h"
#include "primitives/builder.h"

namespace plait::onnx {
namespace {

using namespace ir;

/// A choice between a value and a bound, as in `relu` and `hardtanh`. Unlike `Where`, `Max` and `Min` do not branch.
Value find_clamp(const Node& node) {
  if (!node.is(kSelect) || !node.input(0).is(kLessEqual)) return {};
  const Values& compared = node.input(0).node().inputs();
  const Value &bound = node.input(1), &other = node.input(2);
  const auto number_in = [](const Value& x) { return uniform_value(x).value_or(std::nan("")).to_double(); };
  if (!is_floating(bound.dtype())) return {};
  if (number_in(compared[0]) == number_in(bound) && other == compared[1]) return minimum(other, bound);
  const bool is_capped = other.is(kMinimum) && other.node().input(0) == compared[0] &&
                         number_in(other.node().input(1)) >= number_in(bound);
  return number_in(compared[1]) == number_in(bound) && (other == compared[0] || is_capped) ? maximum(other, bound)
                                                                                           : Value();
}

/// ONNX Runtime folds a constant for each channel into a convolution, if it is the second operand of `Add` or `Mul`.
Value find_channel_arithmetic(const Node& node) {
  if (!node.is(kAdd) && !node.is(kSub) && !node.is(kMul)) return {};
  const Value &a = node.input(0), &b = node.input(1);
  if (!node.is(kSub)) return a.is(kBroadcast) && !b.is(kBroadcast) ? apply(node.primitive(), {b, a}) : Value();
  if (!b.is(kBroadcast) || b.dtype() != float32 || b.node()[attr::axes] != Ints{1}) return {};
  return a + broadcast(-b.node().input(0), b.shape(), {1});
}

/// The logistic function is written out as a reciprocal, so a product with it is a quotient.
Value find_gate(const Node& node) {
  for (const int gate : {1, 0}) {
    if (!node.is(kMul) || !node.input(gate).is(kLogistic) || is_half(node.input(gate).dtype())) continue;
    const Value& x = node.input(1 - gate);
    if (x == node.input(gate).node().input(0)) return x / (1 + exp(-x));
  }
  return {};
}

}  // namespace

Value find_arithmetic(const Node& node) {
  for (const auto find : {find_clamp, find_gate, find_channel_arithmetic}) {
    if (Value found = find(node)) return found;
  }
  return {};
}

}  // namespace plait::onnx
