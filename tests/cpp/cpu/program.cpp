#include "cpu/program.h"

#include <thread>

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "compiler/harness.h"
#include "plait/core/error.h"

namespace plait::testing {
namespace {

using namespace ir;
using cpu::Fusion;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Array filled(const Ints& shape, double number) {
  Array array = Array::allocate(float64, shape);
  std::fill_n(array.as<double>(), array.numel(), number);
  return array;
}

TEST(Program, ANumberThatChangesBecomesAnInput) {
  const Array x = filled({19}, 2);
  const int64_t before = cpu::statistics().fused_plans;
  for (int step = 1; step <= 10; ++step) {
    EXPECT_EQ(numbers(cpu::evaluate({capture(x) * step + 0.5}, {}, Fusion::always)[0])[0], 2 * step + 0.5);
  }
  EXPECT_EQ(cpu::statistics().fused_plans - before, 2);
}

TEST(Program, FoldedIndicesAreReadAfresh) {
  const Array index = Array::allocate(int64, {2});
  const cpu::Program program({}, {gather(iota(5) * 10, capture(index), 0)}, {}, Fusion::always);
  for (int64_t row : {1, 1, 4, 2}) {
    std::fill_n(index.as<int64_t>(), 2, row);
    EXPECT_EQ(numbers(program.run({})[0])[1], 10 * row);
  }
}

TEST(Program, ASmallGraphOfANewShapeCompilesNothing) {
  auto run_at = [](int64_t size) { return numbers(cpu::evaluate({exp(capture(filled({size}, 0))) + 1})[0]).back(); };
  EXPECT_EQ(run_at(100), 2);
  const cpu::Statistics before = cpu::statistics();
  for (int64_t size = 101; size < 140; ++size) EXPECT_EQ(run_at(size), 2);
  EXPECT_EQ(cpu::statistics().compiled_kernels, before.compiled_kernels);
  EXPECT_EQ(cpu::statistics().fused_plans, before.fused_plans);
}

TEST(Program, AGraphThatRepeatsIsFusedOnce) {
  const Array x = filled({1 << 18}, 1);
  const int64_t before = cpu::statistics().fused_plans;
  for (int step = 0; step < 200; ++step) cpu::evaluate({sum(sqrt(capture(x) + 3) * 2, {0})});
  EXPECT_EQ(cpu::statistics().fused_plans - before, 1);
}

TEST(Program, AFailedCheckGivesTheFirstFailure) {
  const Array x = filled({3, 4}, 1);
  x.as<double>()[6] = -2;
  x.as<double>()[9] = -3;
  EffectScope scope;
  check(capture(x) > 0, Failure::value, "expected a positive number, but got {}", {capture(x)});
  for (const Fusion fusion : {Fusion::never, Fusion::always}) {
    EXPECT_THAT([&] { cpu::evaluate({}, scope.effects(), fusion); },
                ThrowsMessage<ValueError>(AllOf(HasSubstr("got -2"), HasSubstr("[1, 2]"))));
  }
}

TEST(Program, ManyThreadsShareOne) {
  const Value x = parameter({float64, {300, 300}});
  const cpu::Program program({x}, {sum(matmul(x, x), {0, 1})}, {}, Fusion::always);
  std::vector<std::jthread> threads;
  for (int number = 1; number <= 4; ++number) {
    threads.emplace_back([&, number] {
      const std::vector arguments = {filled({300, 300}, number)};
      for (int call = 0; call < 5; ++call) EXPECT_EQ(numbers(program.run(arguments)[0])[0], 27e6 * number * number);
    });
  }
}

TEST(Program, ASteadyLoopTakesNoPageFaults) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer keeps freed memory from being reused";
#endif
  const Value x = parameter({float64, {1 << 20}});
  const cpu::Program program({x}, {x + 1}, {}, Fusion::always);
  const std::vector arguments = {filled({1 << 20}, 0)};
  auto faults_after = [&](int calls) {
    for (int call = 0; call < calls; ++call) program.run(arguments);
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
  };
  const int64_t warm = faults_after(3);
  EXPECT_LT(faults_after(100) - warm, 50);  // One fresh result alone is 2,048 pages.
}

}  // namespace
}  // namespace plait::testing
