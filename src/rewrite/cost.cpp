#include "rewrite/cost.h"

#include <cmath>

#include "rewrite/patterns.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// Starting a kernel, and adding a step to one.
constexpr double kKernel = 2000;
constexpr double kStep = 50;
/// The float32 elements in a vector.
constexpr double kLanes = 16;
/// The products of a batch whose results share the cache.
constexpr double kTile = 16;
/// Copying one element into the layout that a matrix kernel reads.
constexpr double kPacking = 10;

double width(DType dtype) { return static_cast<double>(std::max<int64_t>(itemsize(dtype), 4)) / 4; }

/// Rises from 0 to 1 as `words` outgrow the caches, from 256 KiB to 16 MiB.
double coldness(double words) { return words <= 1 << 16 ? 0 : std::min(std::log2(words / (1 << 16)) / 6, 1.0); }

/// Reading or writing `count` elements.
double traffic(double count, DType dtype) {
  const double words = count * width(dtype);
  return words * (4 + 10 * coldness(words));
}

double traffic(const Value& x) { return traffic(elements(x.shape()), x.dtype()); }

Product product_of(const Node& node) {
  Product product;
  const Ints& left = node[attr::left];
  const Ints& right = node[attr::right];
  const Ints& result = node[attr::result];
  for (size_t axis = 0; axis < result.size(); ++axis) {
    double& role = !contains(right, result[axis]) ? product.rows
                   : contains(left, result[axis]) ? product.batch
                                                  : product.columns;
    role *= elements({node.types()[0].shape[axis]});
  }
  product.depth = elements(pick(node.input(0).shape(), positions(left, without(left, result))));
  return product;
}

/// The elements in memory behind the view `x`.
double footprint(Value x) {
  while (is_any(x.node(), {&kTranspose, &kWindows})) x = Value(x.node().input(0));
  return elements(x.shape());
}

/// For operands of `left` and `right` elements.
double contraction_cost(const Product& product, double left, double right, DType dtype) {
  const auto [batch, rows, columns, depth] = product;
  const double in_loops = (depth > 1 ? 2 : 1) * streaming_cost(batch * rows * columns * depth, dtype);
  if (std::min({rows, columns, depth}) <= 1) return in_loops;
  auto in_vectors = [&](double count) { return std::ceil(count * width(dtype) / kLanes) * kLanes; };
  const double results = batch * std::min(rows * in_vectors(columns), columns * in_vectors(rows));
  // The result is written, and read again by whatever follows, for a tile of the batch at a time.
  const double tile = std::min(batch, kTile);
  const double moved =
      traffic(left, dtype) + traffic(right, dtype) + 2 * batch / tile * traffic(tile * rows * columns, dtype);
  // Each product of a batch rearranges an operand that few rows then read.
  const double packed = batch > 1 ? kPacking * std::min(left, right) * width(dtype) : 0;
  return std::min(in_loops, kKernel + results * (depth + 4) * (is_complex(dtype) ? 2 : 1) + moved + packed);
}

/// How many plain operations an elementwise one is worth.
double operations(const Node& node) {
  if (is_any(node, {&kAdd, &kSub, &kMul, &kNeg, &kWhere, &kSelect, &kConvert, &kMaximum, &kMinimum, &kAbs})) return 1;
  if (!is_inexact(node.types()[0].dtype)) return 1;
  return is_any(node, {&kDiv, &kSqrt}) ? 4 : 10;
}

}  // namespace

double elements(const Shape& shape) {
  double count = 1;
  for (Size extent : shape) count *= static_cast<double>(estimate(extent));
  return count;
}

double streaming_cost(double count, DType dtype) {
  // Some of a loop's values reach memory, which shows once they outgrow the caches.
  const double words = count * width(dtype);
  return kStep + words * (2 + 2 * coldness(words));
}

double cost(const Product& product, DType dtype) {
  const auto [batch, rows, columns, depth] = product;
  return contraction_cost(product, batch * rows * depth, batch * depth * columns, dtype);
}

double cost(const Node& node) {
  if (node.inputs().empty()) return 0;
  const Value& first = node.input(0);
  const Value result = node.output();
  if (is_view(node)) {
    const bool merges = node.is(kReshape) && result.rank() < first.rank();
    return merges && is_any(first.node(), {&kTranspose, &kBroadcast, &kWindows}) ? 2 * traffic(result) : 0;
  }
  if (node.primitive().elementwise) return operations(node) * streaming_cost(elements(result.shape()), result.dtype());
  if (node.is(kReduce) || node.is(kCheck)) return streaming_cost(elements(first.shape()), first.dtype());
  if (node.is(kContract))
    return contraction_cost(product_of(node), footprint(first), footprint(node.input(1)), result.dtype());
  if (node.is(kUpdateSlice) && first.is(kUpdateSlice)) return kKernel + traffic(node.input(1));
  return kKernel + 2 * traffic(result) + traffic(node.inputs().back());
}

double cost(const Graph& graph) {
  double total = 0;
  for (const Node* node : graph.nodes()) total += cost(*node);
  return total;
}

}  // namespace plait::rewrite
