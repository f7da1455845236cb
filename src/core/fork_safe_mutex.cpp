#include "core/fork_safe_mutex.h"

#include <array>
#include <atomic>

#include <pthread.h>

namespace plait {
namespace {

/// A fork is the writer. It goes ahead of new delays, or threads that take turns would put it off for ever.
struct alignas(64) Gate {
  pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
};
/// Threads that shared one would pass its cache line back and forth on every small factorization.
constinit std::array<Gate, 32> gates;
constinit std::atomic<size_t> threads_seen = 0;

pthread_rwlock_t* own_gate() {
  thread_local pthread_rwlock_t* const lock = &gates[threads_seen++ % gates.size()].lock;
  return lock;
}

constinit std::atomic<ForkSafeMutex*> enlisted = nullptr;
/// The list as the running fork found it.
constinit ForkSafeMutex* taken = nullptr;

void unlock_up_to(const ForkSafeMutex* end) {
  for (ForkSafeMutex* each = taken; each != end; each = each->next) each->mutex.unlock();
}

/// Null if all are locked now, and otherwise the one that is busy.
ForkSafeMutex* try_lock_all() {
  for (ForkSafeMutex* each = taken; each != nullptr; each = each->next) {
    if (each->mutex.try_lock()) continue;
    unlock_up_to(each);
    return each;
  }
  return nullptr;
}

/// It waits for a mutex only while it holds none, so other threads may nest them in any order.
void before_fork() {
  for (Gate& gate : gates) pthread_rwlock_wrlock(&gate.lock);
  taken = enlisted;
  while (ForkSafeMutex* busy = try_lock_all()) {
    const std::scoped_lock wait(busy->mutex);
  }
}

void in_parent() {
  unlock_up_to(nullptr);
  for (Gate& gate : gates) pthread_rwlock_unlock(&gate.lock);
}

/// The gates count waiting threads that the child does not have.
void in_child() {
  unlock_up_to(nullptr);
  gates = {};
}

[[maybe_unused]] const int fork_handlers = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

bool ForkSafeMutex::enlist() {
  next = enlisted;
  enlisted = this;  // The dynamic linker runs one initializer at a time.
  return true;
}

ForkDelay::ForkDelay() { pthread_rwlock_rdlock(own_gate()); }
ForkDelay::~ForkDelay() { pthread_rwlock_unlock(own_gate()); }

}  // namespace plait
