#include "cpu/parallel.h"

#include <atomic>
#include <exception>
#include <mutex>
#include <utility>

#include <omp.h>
#include <pthread.h>
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "core/interrupt.h"
#include "core/require.h"
#include "plait/core/threads.h"

// The pool is OpenMP's. PyTorch uses the same one, so in a shared process neither spins while the other works.

namespace plait {
namespace {

constexpr int kMostThreads = 1024;

std::atomic<int> chosen_threads = 0;

/// OpenMP's pool belongs to the thread that started it, and does not survive a fork: the forking thread would wait
/// forever for its workers. So in a child that thread works alone; threads started there get pools of their own.
thread_local bool pool_lost = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { pool_lost = true; });

thread_local int thread_number = 0;

// ThreadSanitizer cannot see into OpenMP's library, so it is told what a fork and a join order.
#ifdef __SANITIZE_THREAD__
void publish(void* event) { __tsan_release(event); }
void observe(void* event) { __tsan_acquire(event); }
#else
void publish(void* /*event*/) {}
void observe(void* /*event*/) {}
#endif

/// Calls `task` once on each of `threads` threads. OpenMP passes this function's own variables before `observe`.
template <typename Task>
__attribute__((no_sanitize("thread"))) void fork_and_join(int threads, const Task& task) {
  char fork = 0;
  char join = 0;
  publish(&fork);
#pragma omp parallel num_threads(threads)
  {
    observe(&fork);
    task();
    publish(&join);
  }
  observe(&join);
}

}  // namespace

void set_num_threads(int count) {
  require<ValueError>(count >= 1 && count <= kMostThreads, "set_num_threads: expected 1 to {} threads, but got {}",
                      kMostThreads, count);
  chosen_threads = count;
}

int get_num_threads() {
  const int chosen = chosen_threads;
  return chosen > 0 ? chosen : std::min(cpu::processor_count(), omp_get_max_threads());
}

namespace cpu {

int processor_count() {
  static const int count = omp_get_num_procs();
  return count;
}

int available_threads() { return pool_lost || omp_in_parallel() != 0 ? 1 : get_num_threads(); }

int current_thread() { return thread_number; }

void parallel_for(int64_t count, const std::function<void(int64_t)>& task, int threads) {
  threads = static_cast<int>(std::min<int64_t>(threads, count));
  const int outer_number = std::exchange(thread_number, 0);
  std::mutex failure_mutex;
  std::exception_ptr failure;
  std::atomic<int64_t> first_failed = count;
  auto work = [&](int64_t index) {
    if (index > first_failed.load(std::memory_order_relaxed)) return;
    try {
      poll_interrupt();
      task(index);
    } catch (...) {
      const std::scoped_lock lock(failure_mutex);
      if (index < first_failed) first_failed = index, failure = std::current_exception();
    }
  };
  if (threads <= 1) {
    for (int64_t index = 0; index < count && !failure; ++index) work(index);
  } else {
    // Each thread starts on a share of its own, which keeps data in its cache from one step to the next, and then
    // helps the others with theirs.
    struct alignas(64) Share {
      std::atomic<int64_t> taken = 0;
    };
    std::vector<Share> shares(threads);
    fork_and_join(threads, [&] {
      thread_number = omp_get_thread_num();
      for (int turn = 0; turn < threads; ++turn) {
        const int share = (thread_number + turn) % threads;
        const int64_t begin = count * share / threads;
        const int64_t end = count * (share + 1) / threads;
        for (int64_t index = 0; (index = begin + shares[share].taken++) < end;) work(index);
      }
    });
  }
  thread_number = outer_number;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cpu
}  // namespace plait
