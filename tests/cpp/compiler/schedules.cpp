#include <cmath>

#include <gtest/gtest.h>

#include "compiler/harness.h"
#include "plait/core/threads.h"
#include "transforms/derivatives.h"

namespace plait::testing {
namespace {

using namespace ir;

std::vector<Array> random_arguments(const Graph& graph) {
  Random random(0);
  std::vector<Array> arrays;
  for (const Value& each : graph.parameters()) arrays.push_back(random_array(random, each.type()));
  return arrays;
}

/// The weights' gradients of a two-layer network's loss: only sums leave the batch.
Graph network_gradient(int64_t batch) {
  const Values parameters = {parameter({float32, {batch, 48}}), parameter({float32, {48, 80}}),
                             parameter({float32, {80, 80}})};
  const Values weights = {variable(parameters[1]), variable(parameters[2])};
  const Value output = tanh(matmul(tanh(matmul(parameters[0], weights[0])), weights[1]));
  return {parameters, vjp(weights, {sum(output * output, {0, 1})}, {literal(1, float32)})};
}

TEST(Tiles, WorkspaceDoesNotGrowWithTheBatch) {
  auto workspace = [](int64_t batch) {
    const compiler::Plan plan = plan_for(network_gradient(batch), specialized(2));
    EXPECT_EQ(count_tiles(plan, false), 1);
    return plan.workspace_bytes +
           std::get<compiler::Tiles>(
               *std::find_if(plan.steps.begin(), plan.steps.end(),
                             [](const compiler::Step& step) { return std::holds_alternative<compiler::Tiles>(step); }))
               .body->workspace_bytes;
  };
  EXPECT_LE(workspace(1 << 22), workspace(1 << 16));
}

TEST(Tiles, ThreadCountDoesNotChangeTheBits) {
  const Graph graph = network_gradient(3001);
  const std::vector<Array> arguments = random_arguments(graph);
  const compiler::Plan plan = plan_for(graph, specialized(4));
  const int before = get_num_threads();
  set_num_threads(1);
  const std::vector<double> expected = numbers(run(plan, graph, arguments)[0]);
  for (const int threads : {2, 3}) {
    set_num_threads(threads);
    EXPECT_EQ(numbers(run(plan, graph, arguments)[0]), expected);
  }
  set_num_threads(before);
}

TEST(Tiles, RowsAreAddedIntoATableTileByTile) {
  const Values parameters = {parameter({float64, {5001, 40}}), parameter({int64, {5001}})};
  const Value rows = tanh(matmul(parameters[0], full({40, 90}, 0.1, float64)));
  const Graph graph(parameters, {scatter(zeros({float64, {4, 90}}), parameters[1], rows, 0, Combiner::add)});
  const std::vector<Array> arguments = random_arguments(graph);
  const compiler::Plan plan = plan_for(graph, specialized(2));
  EXPECT_LT(plan.workspace_bytes, 5001 * 90);

  const std::vector<double> got = numbers(run(plan, graph, arguments)[0]);
  const std::vector<double> expected =
      numbers(run(plan_for(graph, {cpu::target().machine, false}), graph, arguments)[0]);
  for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], expected[i], 1e-10);
}

TEST(Lanes, StructuralZerosCostNothingAndDataZerosKeepNan) {
  const Value x = parameter({float64, {640, 3}});
  const Value spread = broadcast(sqrt(x), {640, 3, 3}, {0, 2});
  const Graph graph({x}, {sum(spread * delta(3, float64), {2}), sum(spread * full({3, 3}, 0, float64), {2})});
  const compiler::Plan plan = plan_for(graph, specialized(2));
  ASSERT_EQ(count_tiles(plan, true), 1);

  Array input = Array::allocate(float64, {640, 3});
  for (int i = 0; i < 640 * 3; ++i) input.as<double>()[i] = i % 3 == 1 ? -1 : 4;
  const std::vector<Array> results = run(plan, graph, {input});
  EXPECT_EQ(numbers(results[0])[0], 2);
  EXPECT_TRUE(std::isnan(numbers(results[0])[1]));
  EXPECT_TRUE(std::isnan(numbers(results[1])[0]));
}

TEST(Contractions, MatchThreeLoopsAtAwkwardSizesAndLayouts) {
  Random random(1);
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t least = trial < 28 ? 2 : 32;
    const int64_t rows = between(random, least, 70);
    const int64_t columns = between(random, least, trial % 3 == 0 ? 1100 : 70);
    const int64_t depth = between(random, least, trial % 3 == 1 ? 1100 : 40);
    const DType dtype = trial >= 24 ? bfloat16 : trial % 2 == 0 ? float32 : float64;
    auto ordered = [&](int64_t first, int64_t second) {
      return random() % 2 == 0 ? Ints{first, second} : Ints{second, first};
    };
    const std::array<Ints, 3> labels = {ordered(0, 2), ordered(2, 1), ordered(0, 1)};
    const Ints space = {rows, columns, depth};
    const Values factors = {parameter({dtype, to_shape(pick(space, labels[0]))}),
                            parameter({dtype, to_shape(pick(space, labels[1]))})};
    const Graph graph(factors, {contract(factors[0], labels[0], factors[1], labels[1], labels[2])});
    const std::vector<Array> arguments = random_arguments(graph);

    const std::vector<double> a = numbers(arguments[0]);
    const std::vector<double> b = numbers(arguments[1]);
    std::vector<double> expected(rows * columns);
    for (int64_t flat = 0; flat < rows * columns * depth; ++flat) {
      const std::array index = {flat / (columns * depth), flat / depth % columns, flat % depth};
      auto at = [&](const Ints& axes) { return index[axes[0]] * space[axes[1]] + index[axes[1]]; };
      expected[at(labels[2])] += a[at(labels[0])] * b[at(labels[1])];
    }
    for (const compiler::Options& options :
         {specialized(2, 1 << 16), compiler::Options{cpu::target().machine, false}}) {
      const std::vector<double> got = numbers(run(plan_for(graph, options), graph, arguments)[0]);
      for (size_t i = 0; i < got.size(); ++i) {
        const double last_rounding = dtype == bfloat16 ? std::abs(expected[i]) / 256 : 0;
        ASSERT_NEAR(got[i], expected[i], dtype == float64 ? 1e-12 : 1e-4 + last_rounding) << "trial " << trial;
      }
    }
  }
}

TEST(Copies, TransposeEveryWidthOfElementAtAwkwardSizes) {
  Random random(2);
  for (const DType dtype : {uint8, bfloat16, float32, int64}) {
    for (const Ints& shape : {Ints{3, 2, 100}, Ints{2, 45, 3}, Ints{2, 7, 37}, Ints{1, 300, 517}}) {
      const Value x = parameter({dtype, to_shape(shape)});
      const Graph graph({x}, {transpose(x, {0, 2, 1})});
      const Array input = random_array(random, x.type());
      const Ints addresses = compiler::addresses_of(
          {.shape = to_shape(pick(shape, {0, 2, 1})), .strides = to_shape(pick(input.strides, {0, 2, 1}))});
      EXPECT_EQ(numbers(run(plan_for(graph, specialized(2)), graph, {input})[0]), pick(numbers(input), addresses));
    }
  }
}

TEST(Reductions, LongFloat32SumsStayAccurate) {
  constexpr int64_t kCount = 1 << 24;
  const Value x = parameter({float32, {kCount / 2, 2}});
  const Graph graph({x}, {sum(x, {0}), sum(x, {0, 1})});
  const Array tenths = Array::allocate(float32, {kCount / 2, 2});
  std::fill_n(tenths.as<float>(), kCount, 0.1F);
  for (const compiler::Options& options : {specialized(2), compiler::Options{cpu::target().machine, false}}) {
    const std::vector<Array> sums = run(plan_for(graph, options), graph, {tenths});
    EXPECT_NEAR(numbers(sums[0])[0] / (kCount / 2.0), 0.1, 2e-6);
    EXPECT_NEAR(numbers(sums[1])[0] / kCount, 0.1, 2e-6);
  }
}

TEST(Views, AReshapeFindsStridesExactlyWhenSomeExist) {
  const std::vector<Ints> shapes{{12}, {3, 4}, {4, 3}, {2, 6}, {2, 3, 2}, {2, 1, 2, 3}, {1, 12, 1}};
  const Ints choices{-1, 0, 1, 2, 3, 4, 6, 12};
  auto view = [](const Ints& shape, const Ints& strides) {
    return compiler::View{.shape = to_shape(shape), .strides = to_shape(strides)};
  };
  Random random(0);
  for (int trial = 0; trial < 3000; ++trial) {
    const Ints& from = shapes[random() % shapes.size()];
    const Ints& to = shapes[random() % shapes.size()];
    Ints strides(from.size());
    for (int64_t& stride : strides) stride = choices[random() % choices.size()];
    const Ints expected = addresses_of(view(from, strides));

    // The only strides that could serve are the offsets of the elements next to the first.
    Ints candidate = contiguous_strides(to);
    for (int64_t& stride : candidate) stride = expected[stride % 12];
    const std::optional<compiler::View> found = reshaped(view(from, strides), to_shape(to));
    ASSERT_EQ(found.has_value(), addresses_of(view(to, candidate)) == expected) << "trial " << trial;
    ASSERT_EQ(found ? addresses_of(*found) : expected, expected);
  }
}

}  // namespace
}  // namespace plait::testing
