#include "compiler/in_place.h"

#include <gtest/gtest.h>

#include "compiler/compile.h"
#include "compiler/fit.h"
#include "cpu/jit/target.h"
#include "primitives/builder.h"

namespace plait::compiler {
namespace {

using namespace ir;

/// How many steps follow the last check once the result may overwrite the first of `parameters`; nothing if it may not.
std::optional<size_t> steps_in_place(const Values& parameters, const Value& result, const Values& effects = {}) {
  std::vector<Shape> strides;
  for (const Value& each : parameters) strides.push_back(View::row_major(each.dtype(), each.shape()).strides);
  Plan plan =
      fit(compile(Graph(parameters, {result}, effects), strides, {cpu::target().machine, /*specialize=*/false}), {});
  if (!compute_in_place(plan, std::ssize(parameters), 0)) return std::nullopt;
  return split_off_last_loops(plan).steps.size();
}

TEST(InPlace, AllowsOnlyWhatReadsNoOverwrittenElement) {
  const Value x = parameter({float32, {67, 67}});
  const Value y = parameter(x.type());
  EXPECT_EQ(steps_in_place({x, y}, x + y), 1);
  EXPECT_EQ(steps_in_place({x, y}, y + flip(x, {0})), std::nullopt);
  EXPECT_EQ(steps_in_place({x, y}, y + broadcast_to(slice_axis(x, 0, 0, 1), y.shape())), std::nullopt);
}

TEST(InPlace, AScatterWaitsForChecksAndDoesNotCopyItsTable) {
  const Value table = parameter({float32, {1000, 64}});
  const Value index = parameter({int64, {3}});
  const Value rows = parameter({float32, {3, 64}});
  EffectScope scope;
  const Value result = scatter(table, index, rows, 0, Combiner::add);
  check(index < 1000, Failure::index, "out of range");
  EXPECT_EQ(steps_in_place({table, index, rows}, result, scope.take()), 1);
}

}  // namespace
}  // namespace plait::compiler
