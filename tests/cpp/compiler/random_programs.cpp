#include <cmath>
#include <cstdlib>

#include <gtest/gtest.h>

#include "compiler/harness.h"
#include "transforms/batch.h"
#include "transforms/custom_call.h"
#include "transforms/derivatives.h"

// Random programs, under random transforms, give the same results on every schedule as node by node.

namespace plait::testing {
namespace {

using namespace ir;

class Generator {
 public:
  explicit Generator(uint64_t seed)
      : random_(seed), dtype_(seed % 4 == 0 ? float32 : float64), widest_(seed % 2 == 0 ? 4 : 37) {}

  int64_t draw_count() { return std::array{1, 2, 9, 32, 100, 257}[draw(0, 5)]; }

  Graph graph(Size count) {
    EffectScope scope;
    const Values examples = {parameter({dtype_, shape()}), parameter({int64, {}})};
    for (const Value& example : examples)
      parameters_.push_back(parameter({example.dtype(), join({count}, example.shape())}));
    const Values batches = parameters_;
    label_ = examples[1];

    const Value x = variable(examples[0]);
    Values outputs = {chain(x, 7)};
    if (draw(0, 1) == 0) outputs = join(outputs, jvp({x}, {sin(x)}, outputs));
    if (draw(0, 2) > 0) outputs = join(outputs, vjp(join({x}, weights_), {outputs.back()}, {tanh(outputs.back())}));
    const Batched batched = batch(examples, batches, count, outputs, {});

    Values results;
    for (size_t i = 0; i < outputs.size(); ++i)
      results.push_back(batched.batched[i] ? across_examples(batched.values[i]) : batched.values[i]);
    return inline_calls({parameters_, results, scope.take()});
  }

  std::vector<Array> arguments(const Graph& graph, bool with_non_finite) {
    std::vector<Array> arrays;
    for (const Value& each : graph.parameters()) arrays.push_back(random_array(random_, each.type()));
    if (with_non_finite)
      Scalar(draw(0, 1) == 0 ? NAN : INFINITY).store(element(arrays[0], arrays[0].numel() - 1), dtype_);
    return arrays;
  }

 private:
  int64_t draw(int64_t low, int64_t high) { return between(random_, low, high); }

  Shape shape() {
    Shape extents(draw(1, 2));
    for (Size& extent : extents) extent = draw(1, widest_);
    return extents;
  }

  Value weight(const Shape& extents) {
    parameters_.push_back(parameter({dtype_, extents}));
    return weights_.emplace_back(variable(parameters_.back()));
  }

  Value chain(Value x, int length) {
    Values earlier = {x};
    for (int i = 0; i < length; ++i) {
      x = step(x.rank() == 0 ? broadcast(x, shape(), {}) : x);
      const Value& other = earlier[draw(0, std::ssize(earlier) - 1)];
      if (other.shape() == x.shape()) x = draw(0, 1) == 0 ? x * tanh(other) : x - sin(other);
      earlier.push_back(x);
    }
    return x;
  }

  Value step(const Value& x) {
    const int64_t axis = draw(0, x.rank() - 1);
    const int64_t extent = x.shape()[axis].value();
    const int64_t start = draw(0, extent - 1);
    const Value part = slice_axis(x, axis, start, draw(1, extent - start));
    const Ints others = complement({axis}, x.rank());
    const Value row = rem(label_, extent);
    const bool may_grow = x.rank() < 3;
    const Value rows = rem(iota(draw(1, widest_)) * 5 + label_, extent);
    switch (draw(0, 18)) {
      case 0:
        return tanh(x + weight({x.shape().back()}));
      case 1:
        return where(x > -2, x * x, -x);
      case 2:
        return x - broadcast(sum(x, {axis}), x.shape(), others) / extent;
      case 3:
        return sum(x, {axis}) / extent;
      case 4:
        return move_axis(x, axis, 0);
      case 5:
        return reshape(x, {numel(x.shape())});
      case 6:
        return concat({logistic(part), x}, axis);
      case 7:
        return update_slice(x, sin(flip(part, {axis})), Shape(x.rank(), 0), Ints(x.rank(), 1));
      case 8:
        return gather(move_axis(x, axis, 0), row, 0);
      case 9:
        return scatter(move_axis(x, axis, 0), row, sum(x, {axis}) / extent, 0, Combiner::add);
      case 10:
        return may_grow ? windows(x, {axis}, {std::min<int64_t>(extent, 3)}, {draw(1, 2)}, {1}) : part;
      case 11:
        return cumulate(x, axis, Combiner::add) / extent;
      case 12:
        return may_grow && extent < 6 ? embed_diagonal(x, axis, x.rank())
                                      : pad(x, Shape(x.rank(), 1), Shape(x.rank(), 0), 0);
      case 13:
        return gather(move_axis(x, axis, 0), rows, 0);
      case 14:
        return take_along(x, broadcast(rem(iota(extent) * 2 + label_, extent), x.shape(), {axis}), axis);
      case 15:
        return flip(x, {axis}) + x;
      default:
        return contract(x, range(x.rank()), weight({draw(1, widest_), extent}), {x.rank(), axis},
                        join(others, {x.rank()})) /
               extent;
    }
  }

  Value across_examples(const Value& x) {
    const Size count = x.shape()[0];
    const Value mean = sum(x, {0}) / size_value(count, dtype_);
    const Value rows = reshape(x, {count, numel(mean.shape())});
    switch (draw(0, 7)) {
      case 0:
        return mean;
      case 1:
        return reduce(x, {0}, Combiner::max);
      case 2:
        return tanh(x - mean);
      case 3:
        return move_axis(x, 0, x.rank() - 1);
      case 4:
        return matmul(tanh(matmul(rows, transpose(rows, {1, 0})) / size_value(rows.shape()[1], dtype_)), rows);
      case 5:
        return concat({slice_axis(x, 0, 1, count - 1) - slice_axis(x, 0, 0, count - 1), x}, 0);
      case 6:
        return sin(reshape(transpose(rows, {1, 0}), {numel(x.shape())}));
      default:
        return x;
    }
  }

  Random random_;
  DType dtype_;
  int64_t widest_;
  Values parameters_, weights_;
  Value label_;
};

/// Where the reference is not finite, a structural zero may have made the result so.
::testing::AssertionResult agrees(const Array& result, const Array& reference) {
  const std::vector<double> got = numbers(result);
  const std::vector<double> expected = numbers(reference);
  double scale = 1;
  for (double number : expected) scale = std::isfinite(number) ? std::max(scale, std::abs(number)) : scale;
  const double tolerance = scale * (result.dtype == float32 ? 1e-4 : 1e-12);
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(expected[i]) && !(std::abs(got[i] - expected[i]) <= tolerance)) {
      return ::testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not " << expected[i];
    }
  }
  return ::testing::AssertionSuccess();
}

int program_count() {
  const char* requested = std::getenv("PLAIT_TEST_PROGRAMS");
  return requested != nullptr ? std::stoi(requested) : 60;
}

compiler::Options options_for(int seed) { return specialized(1 + seed % 5, seed % 7 < 4 ? 1 << 14 : 1 << 20); }

void expect_unfused_results(const compiler::Plan& plan, const Graph& graph, const std::vector<Array>& arguments) {
  const std::vector<Array> expected = run(plan_for(graph, {cpu::target().machine, false}), graph, arguments);
  const std::vector<Array> results = run(plan, graph, arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_TRUE(agrees(results[i], expected[i])) << "result " << i << "\n" << to_string(graph) << to_string(plan);
  }
}

TEST(RandomPrograms, EveryScheduleAgreesWithUnfusedExecution) {
  const int programs = program_count();
  int tiled = 0;
  int in_lanes = 0;
  for (int seed = 0; seed < programs; ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    const Graph graph = generator.graph(generator.draw_count());
    const compiler::Plan plan = plan_for(graph, options_for(seed));
    tiled += count_tiles(plan, false);
    in_lanes += count_tiles(plan, true);
    expect_unfused_results(plan, graph, generator.arguments(graph, /*with_non_finite=*/seed % 3 == 0));
  }
  EXPECT_GT(tiled, programs / 10);
  EXPECT_GT(in_lanes, programs / 10);
}

TEST(RandomPrograms, ASymbolicPlanServesOtherSizes) {
  const int programs = program_count() / 2;
  const Size count = Size::symbol("count", 1);
  for (int seed = 0; seed < programs; ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    const int64_t tuned = generator.draw_count() + 1;
    const GuardScope scope({{count, tuned}});
    const Graph symbolic = generator.graph(count);
    const compiler::Plan plan = unfitted_plan(symbolic, options_for(seed));
    const std::vector<Guard> guards = scope.guards();

    for (const int64_t size : Ints{1, 2 + seed % 14, tuned, 17 + seed % 50, 128, 131 + seed % 200}) {
      SCOPED_TRACE(size);
      const Bindings bindings = {{count, size}};
      const auto failed = std::ranges::find_if(guards, [&](const Guard& each) { return !each.holds(bindings); });
      // With one example, the differences of neighbours are empty.
      if (size == 1 && failed != guards.end()) continue;
      ASSERT_EQ(failed, guards.end()) << to_string(*failed);
      const Graph graph = substitute(symbolic, bindings);
      expect_unfused_results(compiler::fit(plan, bindings), graph,
                             generator.arguments(graph, /*with_non_finite=*/false));
    }
  }
}

}  // namespace
}  // namespace plait::testing
