// Each test forks at the moment when another thread is inside one kind of lock.

#include <atomic>
#include <chrono>
#include <semaphore>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "core/fork_safe_mutex.h"
#include "tensor_matchers.h"

namespace plait::test {
namespace {

/// Whether `task` gives true in a forked child, without hanging.
bool holds_in_child(const std::function<bool()>& task) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit(task() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// Long enough for a fork that did not wait to be over.
void linger() { std::this_thread::sleep_for(std::chrono::milliseconds(50)); }

TEST(Forks, WaitForAThreadThatIsInsideALibrary) {
  std::binary_semaphore entered(0);
  std::atomic<bool> is_inside = true;
  const std::jthread other([&] {
    const ForkDelay delay;
    entered.release();
    linger();
    is_inside = false;
  });
  entered.acquire();
  EXPECT_TRUE(holds_in_child([&] { return !is_inside; }));
}

TEST(Forks, GoAheadOfThreadsThatAreNeverAllOutside) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const ForkDelay delay;
        linger();
      }
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(12));
  }
  EXPECT_TRUE(holds_in_child([] { return true; }));
}

struct First;
struct Second;

TEST(Forks, LetAThreadNestMutexesInEitherOrder) {
  std::mutex &first = fork_safe_mutex<First>(), &second = fork_safe_mutex<Second>();
  for (const auto& [outer, inner] : {std::pair(&first, &second), std::pair(&second, &first)}) {
    std::binary_semaphore entered(0);
    const std::jthread other([&, outer = outer, inner = inner] {
      const std::scoped_lock held(*outer);
      entered.release();
      linger();
      // ThreadSanitizer would object to a `lock` in both orders.
      while (!inner->try_lock()) std::this_thread::yield();
      inner->unlock();
    });
    entered.acquire();
    EXPECT_TRUE(holds_in_child([&] { return first.try_lock() && second.try_lock(); }));
  }
}

int static_number(const std::function<int()>& make) {
  static const int number = make();
  return number;
}

TEST(Forks, InitializeAgainAStaticVariableThatAnotherThreadHadBegun) {
  std::binary_semaphore entered(0), forked(0);
  const std::jthread other([&] {
    EXPECT_THROW(static_number([]() -> int { throw ValueError("not this time"); }), ValueError);
    static_number([&] { return entered.release(), forked.acquire(), linger(), 1; });
  });
  entered.acquire();
  EXPECT_TRUE(holds_in_child([] { return static_number([] { return 2; }) == 2; }));
  forked.release();
  EXPECT_EQ(static_number([] { return 3; }), 1);
}

}  // namespace
}  // namespace plait::test
