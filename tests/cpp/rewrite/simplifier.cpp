#include <cmath>

#include "rewrite/cost.h"
#include "rewrite/patterns.h"
#include "rewrite/support.h"

namespace plait::testing {
namespace {

using namespace ir;

Value matrix(Size rows, Size columns, DType dtype = float32) { return parameter({dtype, {rows, columns}}); }

int64_t count(const Graph& graph, const Primitive& primitive) {
  return std::ranges::count_if(graph.nodes(), [&](const Node* node) { return node->is(primitive); });
}

TEST(Simplifier, MergesOneComputationWrittenInTwoOrders) {
  const Value x = matrix(3, 4);
  const Value y = matrix(3, 4);
  const Value swapped = transpose(sin(transpose(y, {1, 0}) * transpose(x, {1, 0})), {1, 0});
  const Graph graph = optimized({{x, y}, {sin(x * y), reshape(reshape(swapped, {12, 1}), {3, 4})}});
  EXPECT_EQ(graph.results()[0], graph.results()[1]);
  EXPECT_EQ(graph.nodes().size(), 2);
}

TEST(Simplifier, ComputesBeforeRepeating) {
  const Value x = parameter({float32, {5}});
  const Graph graph = optimized({{x}, {exp(broadcast(x, {100, 5}, {1})) + 1}});
  EXPECT_TRUE(graph.results()[0].is(kBroadcast));
  EXPECT_EQ(graph.results()[0].node().input(0).shape(), x.shape());
}

TEST(Simplifier, FoldsStructuralZerosButNotLiteralOnes) {
  const Value x = matrix(3, 3);
  const Graph graph = optimized({{x}, {x * zeros(x.type()), x * 0, x - x, matmul(delta(3, float32), x)}});
  EXPECT_TRUE(graph.results()[0].is(kZeros));
  EXPECT_EQ(graph.results()[3], x);

  const Array nans = Array::allocate(float32, {3, 3});
  std::fill_n(nans.as<float>(), nans.numel(), NAN);
  const std::vector<Array> results = interpret(graph, {nans});
  EXPECT_TRUE(std::isnan(numbers(results[1])[0]));
  EXPECT_TRUE(std::isnan(numbers(results[2])[0]));
}

TEST(Simplifier, DropsMasksThatAreAllTrue) {
  const Value x = matrix(3, 4);
  const Graph graph = optimized({{x}, {where(iota(4) < 4, x, zeros(x.type()))}});
  EXPECT_EQ(graph.results()[0], x);
}

TEST(Simplifier, KeepsOnlyChecksThatCanFailFirst) {
  const Value index = parameter({int64, {6}});
  EffectScope scope;
  check(iota(6) < 6, Failure::index, "constant");
  check(index < 6, Failure::index, "data");
  check(index < 6, Failure::index, "data");
  check(iota(6) < 5, Failure::index, "false");
  const Graph graph = optimized({{index}, {index}, scope.take()});
  ASSERT_EQ(graph.effects().size(), 2);
  EXPECT_NE(graph.effects()[0].node()[attr::message].find("data"), std::string::npos);
  EXPECT_NE(graph.effects()[1].node()[attr::message].find("false"), std::string::npos);
}

TEST(Simplifier, DividesExactlyBeforeRoundingDown) {
  const Value x = matrix(3, 4);
  EXPECT_EQ(count(optimized({{x}, {x / 49}}), kDiv), 0);
  EXPECT_EQ(count(optimized({{x}, {floor(x / 49)}}), kDiv), 1);
}

TEST(Simplifier, SharesTheReciprocalOfARoot) {
  const Value x = matrix(3, 4);
  const Value root = sqrt(x);
  EXPECT_EQ(count(optimized({{x}, {1 / root, sin(x) / root / root}}), kDiv), 1);
}

TEST(Simplifier, ComputesAResultInItsOwnOrder) {
  const Value a = matrix(20, 30);
  const Value b = matrix(30, 20);
  const Graph graph({a, b}, {transpose(matmul(a, b) + delta(20, float32), {1, 0})});
  EXPECT_EQ(count(optimized(graph), kTranspose), 0);
}

TEST(Algebra, DoesNotTradeMultiplicationsForFewerSteps) {
  const Value a = matrix(4, 4, float64);
  const Value p = matrix(4, 4, float64);
  const Graph graph = optimized({{a, p}, {matmul(matmul(a, p), transpose(a, {1, 0}))}});
  EXPECT_EQ(count(graph, kContract), 2);
  EXPECT_EQ(count(graph, kMul), 0);
}

TEST(Algebra, KeepsAScalingThatGuardsAgainstOverflow) {
  const Value x = matrix(100, 100);
  const Value scaled = x * 1e-25;
  const Graph graph = optimized({{x}, {total(scaled * scaled), x * 1e-25 * 1e-25}});
  const Array large = Array::allocate(float32, {100, 100});
  std::fill_n(large.as<float>(), large.numel(), 1e30F);
  const std::vector<Array> results = interpret(graph, {large});
  EXPECT_NEAR(numbers(results[0])[0] / 1e14, 1, 1e-5);
  EXPECT_NEAR(numbers(results[1])[0] / 1e-20, 1, 1e-5);
}

TEST(Algebra, HandlesLongProgramsWithoutRecursion) {
  const Value w = variable(matrix(32, 32));
  const Value start = matrix(8, 32);
  Value x = start;
  for (int step = 0; step < 500; ++step) x = x + sin(matmul(x, w)) * 0.5;
  const Graph graph({w.node().input(0), start}, gradients(total(x), {w}));
  EXPECT_LT(rewrite::cost(optimized(graph)), rewrite::cost(graph));
}

}  // namespace
}  // namespace plait::testing
