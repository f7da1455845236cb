#include <latch>
#include <thread>

#include "core/size_expression.h"
#include "tensor_matchers.h"

namespace plait::test {
namespace {

constexpr int kThreads = 8;

/// Runs `task` on many threads, which start together.
void on_many_threads(const std::function<void(int thread)>& task) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      task(thread);
    });
  }
}

TEST(Threads, ManyCallOneCompiledFunction) {
  const Tensor weights = doubles({1, 2, 3});
  const auto slopes = compile(vmap(grad([&](const Tensor& x) { return sum(weights * x * x); })));
  on_many_threads([&](int thread) {
    for (int call = 0; call < 50; ++call) {
      // The first calls race to trace it, and a new size races to plan it.
      const Tensor xs = full({1 + (thread + call) % 3, 3}, thread + call, float64);
      ASSERT_THAT(slopes(xs), Equals(2 * weights * xs));
    }
  });
}

TEST(Threads, EachTracesItsOwnFunctionOfSharedTensors) {
  const Tensor shared = doubles({1, 2});
  on_many_threads([&](int thread) {
    const auto power = [&](const Tensor& x) {
      Tensor product = x;
      for (int i = 0; i < thread; ++i) product = product * x;
      return sum(product * shared[0]);
    };
    const std::vector<double> expected{thread + 1.0, (thread + 1.0) * (1 << thread)};
    EXPECT_THAT(grad(power)(shared), Holds(expected));
    EXPECT_THAT(compile(grad(power))(shared), Holds(expected));
  });
}

TEST(Threads, EachMayUseThePool) {
  const int before = get_num_threads();
  set_num_threads(2);
  const auto mean_product = compile([](const Tensor& x) { return mean(matmul(x, x) + 1); });
  on_many_threads([&](int thread) {
    EXPECT_THAT(mean_product(full({256, 256}, thread, float64)), Holds({256.0 * thread * thread + 1}));
  });
  set_num_threads(before);
}

TEST(Threads, MakeAndFreeTheSameSymbolicSizes) {
  const int64_t before = interned_count();
  on_many_threads([&](int thread) {
    for (int turn = 0; turn < 200; ++turn) {
      const Size n = Size::symbol("shared"), size = max(n / (2 + (thread + turn) % 3), 1) + n;
      ASSERT_EQ(substitute(size, {{n, 12}}).known(), 12 + 12 / (2 + (thread + turn) % 3));
    }
  });
  EXPECT_EQ(interned_count(), before);
}

TEST(Threads, AFailureStaysOnItsThread) {
  const auto pick = compile([](const Tensor& table, const Tensor& index) { return index_select(table, 0, index); });
  const Tensor table = doubles({10, 11, 12, 13});
  on_many_threads([&](int thread) {
    for (int call = 0; call < 20; ++call) {
      const auto read = [&] { return pick(table, tensor({thread})); };
      if (thread < 4) {
        EXPECT_THAT(read(), Holds({10.0 + thread}));
      } else {
        EXPECT_THAT(read, Fails<IndexError>("index " + std::to_string(thread)));
      }
    }
  });
}

TEST(Threads, OneLinearMapServesAll) {
  const auto [value, pull_back] = vjp([](const Tensor& x) { return x * x; }, doubles({1, 2}));
  on_many_threads([&, &map = pull_back](int thread) {
    EXPECT_THAT(tree::leaves(map(full({2}, thread, float64)))[0], Holds({2.0 * thread, 4.0 * thread}));
  });
}

TEST(Threads, ATracedTensorIsRefusedOnAnotherThread) {
  const auto function = [](const Tensor& x) {
    std::jthread([&] {
      EXPECT_THAT([&] { return x * 2; }, Fails<TraceError>("another thread"));
      EXPECT_THAT([&] { return x.item(); }, Fails<TraceError>("another thread"));
    }).join();
    return sum(x * x);
  };
  EXPECT_THAT(grad(function)(doubles({3})), Holds({6}));
}

TEST(Threads, ScopesBelongToTheirThread) {
  const DebugNans watch;
  const NoGrad constants;
  std::jthread([] {
    EXPECT_FALSE(is_debugging_nans());
    EXPECT_TRUE(is_grad_enabled());
  }).join();
}

}  // namespace
}  // namespace plait::test
