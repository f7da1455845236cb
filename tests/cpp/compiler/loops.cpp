#include <cmath>

#include <gtest/gtest.h>

#include "compiler/harness.h"

namespace plait::testing {
namespace {

using namespace ir;

bool has_stages(const compiler::Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const compiler::Step& step) {
    if (const auto* tiles = std::get_if<compiler::Tiles>(&step)) return has_stages(*tiles->body);
    const auto* loop = std::get_if<compiler::Loop>(&step);
    return loop != nullptr && !loop->stage_starts.empty();
  });
}

TEST(Stages, PassOnMasksHalvesAndSumsWhereverTheLastVectorEnds) {
  Random random(0);
  for (const int64_t count : {2048, 2049, 2111, 2303, 5000}) {
    const Values inputs = {parameter({float64, {count}}), parameter({float64, {}})};
    const Value scale = exp(broadcast(inputs[1], {count}, {}));
    const Value first = tanh(inputs[0] * scale);
    const Value is_positive = first > 0;
    const Value coarse = convert(is_positive, bfloat16);
    const Value second = sin(select(is_positive, exp(first), inputs[0]) + convert(coarse, float64));
    const Value third = select(is_positive, erf(second * scale), log1p(exp(second))) + convert(coarse, float64);
    const Graph graph(inputs, {third, sum(first, {0}), sum(third, {0})});
    const compiler::Plan plan = plan_for(graph, specialized(1));
    ASSERT_TRUE(has_stages(plan)) << to_string(plan);

    const std::vector arguments = {random_array(random, inputs[0].type()), random_array(random, inputs[1].type())};
    const std::vector<Array> results = run(plan, graph, arguments);
    const std::vector<double> xs = numbers(arguments[0]);
    const std::vector<double> got = numbers(results[0]);
    const double factor = std::exp(numbers(arguments[1])[0]);
    std::array<double, 2> sums = {0, 0};
    for (int64_t i = 0; i < count; ++i) {
      const double t = std::tanh(xs[i] * factor);
      const double expected =
          t > 0 ? std::erf(std::sin(std::exp(t) + 1) * factor) + 1 : std::log1p(std::exp(std::sin(xs[i])));
      ASSERT_NEAR(got[i], expected, 1e-14) << i << " of " << count;
      sums[0] += t;
      sums[1] += expected;
    }
    EXPECT_NEAR(numbers(results[1])[0], sums[0], 1e-10);
    EXPECT_NEAR(numbers(results[2])[0], sums[1], 1e-10);
  }
}

TEST(Streams, WriteRowsThatStartAnywhereInACacheLine) {
  Random random(2);
  for (const int64_t columns : {256, 264, 301}) {
    const Values inputs = {parameter({float64, {400}}), parameter({float64, {columns}})};
    const Shape shape = {400, columns};
    const Graph graph(inputs, {broadcast(inputs[0], shape, {0}) * broadcast(inputs[1], shape, {1})});
    const std::vector arguments = {random_array(random, inputs[0].type()), random_array(random, inputs[1].type())};
    std::vector<double> expected;
    for (double row : numbers(arguments[0])) {
      for (double column : numbers(arguments[1])) expected.push_back(row * column);
    }
    EXPECT_EQ(numbers(run(plan_for(graph, specialized(2, /*cache_bytes=*/1 << 12)), graph, arguments)[0]), expected);
  }
}

TEST(Strides, ShortOnesAreReadAndWrittenWithoutTouchingTheGaps) {
  Random random(1);
  for (const DType dtype : {bool_, uint8, bfloat16, float32, int64}) {
    for (const auto& [step, count] : {std::pair(2, 5), {2, 77}, {3, 16}, {3, 50}, {4, 33}}) {
      const Values inputs = {parameter({dtype, {step * count}}), parameter({dtype, {step * count}})};
      const Value last_of_each = slice_axis(inputs[1], 0, step - 1, count, step);
      const Graph graph(inputs, {update_slice(inputs[0], last_of_each, {1}, {step})});
      const std::vector arguments = {random_array(random, inputs[0].type()), random_array(random, inputs[1].type())};
      std::vector<double> expected = numbers(arguments[0]);
      for (int i = 0; i < count; ++i) expected[i * step + 1] = numbers(arguments[1])[i * step + step - 1];
      EXPECT_EQ(numbers(run(plan_for(graph, specialized(2)), graph, arguments)[0]), expected) << step << " " << count;
    }
  }
}

}  // namespace
}  // namespace plait::testing
