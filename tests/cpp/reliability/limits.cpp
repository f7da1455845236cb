#include "core/limits.h"

#include <pthread.h>

#include "cpu/program/pieces.h"
#include "primitives/builder.h"
#include "tensor_matchers.h"
#include "transforms/derivatives.h"

namespace plait::test {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr int kSlowdown = 50;
#else
constexpr int kSlowdown = 1;
#endif

/// Runs `task` on a stack of 512 KB, a sixteenth of the usual, where a chain is that much quicker to overflow it.
void on_small_stack(std::function<void()> task) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, (kSlowdown > 1 ? 4096 : 512) << 10);
  const auto run = [](void* held) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(held))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &task), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Chains, AMillionPrimitivesAreDifferentiatedPrintedHashedAndFreed) {
  on_small_stack([] {
    constexpr int kLength = 1'000'000 / kSlowdown;
    const ir::Value x = ir::parameter({float64, {}});
    ir::Value y = x;
    for (int i = 0; i < kLength; ++i) y = -y;
    const ir::Graph gradient({x}, {y * ir::vjp({x}, {y}, {x})[0]});
    EXPECT_GT(std::ssize(gradient.nodes()), kLength);
    const ir::Graph chain({x}, {y});
    EXPECT_GT(std::ranges::count(to_string(chain), '\n'), kLength);
    EXPECT_NE(chain.hash(), gradient.hash());
  });
}

/// For positive `x`, its sum times one more than half of `operators`.
auto chain_of(int operators) {
  return [operators](const Tensor& x) {
    Tensor y = x;
    for (int i = 0; i < operators / 2; ++i) y = abs(y) + x;
    return sum(y);
  };
}

TEST(Chains, OfAMillionOperatorsRunAndCompile) {
  on_small_stack([] {
    constexpr int kLength = 1'000'000 / kSlowdown;
    EXPECT_THAT(functionalize(chain_of(kLength))(doubles({1, 2})), Holds({3 * (kLength / 2.0 + 1)}));
    EXPECT_THAT(compile(chain_of(kLength))(doubles({1, 2})), Holds({3 * (kLength / 2.0 + 1)}));
  });
}

TEST(Chains, OfOperatorsAreDifferentiatedAndMapped) {
  on_small_stack([] {
    constexpr int kLength = 50'000 / kSlowdown;
    EXPECT_THAT(vmap(grad(chain_of(kLength)))(doubles({1, 2})), Holds({kLength / 2.0 + 1, kLength / 2.0 + 1}));
  });
}

TEST(Chains, ThatRunInPiecesKeepTheirViewsChecksAndWrites) {
  const Tensor total = doubles({0});
  const auto function = functionalize([&](const Tensor& x, const Tensor& index) {
    const Tensor first = index_select(x, 0, index);
    const Tensor everywhere = expand(first * 2, {int64_t{1} << 50});
    const auto [values, order] = sort(x, -1, true);
    Tensor y = x;
    for (size_t i = 0; i <= cpu::kLongestWholeGraph; ++i) y = y + first;
    copy_(total, sum(y));
    return everywhere[7] + first + take(y, order[0]) + values[1];
  });
  EXPECT_THAT([&] { function(doubles({1, 2}), tensor({2})); }, Fails<IndexError>("index_select"));
  EXPECT_THAT(total, Holds({0}));
  constexpr double kSteps = cpu::kLongestWholeGraph + 1;
  EXPECT_THAT(function(doubles({1, 2}), tensor({1})), Holds({4 + 2 + (2 + 2 * kSteps) + 1}));
  EXPECT_THAT(total, Holds({3 + 4 * kSteps}));
}

TEST(Chains, OfViewsAndWritesAreReadAndFreed) {
  on_small_stack([] {
    constexpr int kLength = 20'000 / kSlowdown;
    const auto chain = [](const Tensor& x) {
      const Tensor base = clone(x);
      Tensor view = base;
      for (int i = 0; i < kLength; ++i) view = transpose(view, 0, 1);
      copy_(view, view * 3);
      return sum(base);
    };
    EXPECT_THAT(grad(chain)(doubles({{1, 2}})), Holds({3, 3}));
  });
}

Tensor ladder(const Tensor& x, int rungs) {
  return rungs == 0 ? x : cond(x > 0, [&] { return ladder(x + 1, rungs - 1); }, [&] { return x; });
}

TEST(Limits, NestingUpToTheLimitWorksAndBeyondItIsRefused) {
  const Tensor one = doubles(1);
  EXPECT_THAT(ladder(one, kMaxNesting), Holds({1 + kMaxNesting}));
  EXPECT_THAT([&] { ladder(one, 1'000'000); }, Fails<LimitError>("at most 200 deep"));
  EXPECT_EQ(Nesting::depth(), 0);
}

TEST(Limits, RankIsAtMost64) {
  EXPECT_THAT(sum(ones(Shape(64, 1)) * 2), Holds({2}));
  EXPECT_THAT([] { ones(Shape(65, 1)); }, Fails<ShapeError>("at most 64"));
  EXPECT_THAT([] { unsqueeze(ones(Shape(64, 1)), 0); }, Fails<ShapeError>("at most 64"));
  const auto grows = vmap([](const Tensor& x) { return x * ones(Shape(64, 1)); });
  EXPECT_THAT([&] { grows(ones({2})); }, Fails<ShapeError>("vmaps"));
  EXPECT_THAT([] { Tensor(Array::allocate(float32, Ints(65, 1))).dim(); }, Fails<ShapeError>("at most 64"));
}

TEST(Limits, ARunawayTraceIsRefused) {
  if (kSlowdown > 1) GTEST_SKIP() << "five million operators take minutes under a sanitizer";
  const auto runaway = [](const Tensor& x) -> Tensor {
    while (true) detach(x);
  };
  EXPECT_THAT([&] { grad(runaway)(doubles(1)); }, Fails<LimitError>("scan"));
}

TEST(Limits, ARunawayGraphIsRefusedAndGivesItsRoomBack) {
  if (kSlowdown > 1) GTEST_SKIP() << "a sanitizer's shadow of ten million results takes gigabytes";
  // One node with nearly all the results that a process may hold, in a tenth of the memory that a graph would take.
  const ir::Node ballast(ir::kParameter, {}, {}, ir::Types(9'800'000));
  std::function<Tensor(const Tensor&)> derivative = [](const Tensor& x) { return exp(sin(x) * x); };
  for (int order = 0; order < 100; ++order) derivative = grad(derivative);
  EXPECT_THAT([&] { derivative(doubles(1)); }, Fails<LimitError>("at most 10000000 primitives"));
  EXPECT_THAT(functionalize(chain_of(10'000))(doubles({1})), Holds({5001}));
}

TEST(Limits, WhatTheFuzzerFoundIsRefused) {
  EXPECT_THROW(tril_indices(int64_t{1} << 32, int64_t{1} << 62), ShapeError);
  EXPECT_THROW(one_hot(tensor({std::numeric_limits<int64_t>::max()})), ShapeError);
  EXPECT_THROW(lu_unpack(ones({2, 2}), ones({2, 2})), Error);
  EXPECT_THAT([] { special::chebyshev_polynomial_t(doubles(0.5), doubles(1e19)); }, Fails<ValueError>("degree"));
}

TEST(Limits, ImpossibleSizesAreRefused) {
  constexpr int64_t kHuge = int64_t{1} << 50;
  const Tensor repeated = expand(ones({1}), {kHuge});
  EXPECT_THAT([&] { zeros({kHuge}); }, Fails<MemoryError>("zeros: "));
  EXPECT_THAT([&] { repeated + 1; }, Fails<MemoryError>("add: "));
  EXPECT_THROW(compile([](const Tensor& x) { return cumsum(x, 0); })(repeated), MemoryError);
  EXPECT_THAT([&] { zeros({kHuge, kHuge}); }, Fails<ShapeError>("overflow"));
  EXPECT_THAT([&] { unbind(repeated); }, Fails<LimitError>("unbind: "));
}

}  // namespace
}  // namespace plait::test
