// The C++ ABI's functions that guard the initialization of a function's static variable, for this library and for the
// LLVM inside it. They are not exported.
//
// With the runtime's own, a child that is forked while another thread initializes such a variable waits for that
// thread for ever. These note the process that has begun, so the child sees that it has to begin again.

#include <atomic>
#include <chrono>
#include <thread>

#include <cxxabi.h>
#include <unistd.h>

namespace {

/// The 64 bits that the compiler sets aside. It tests the first byte itself, and leaves the rest to these functions.
struct Guard {
  std::atomic<bool> is_done;
  /// The process in which a thread is initializing the variable, or 0.
  std::atomic<pid_t> process;
};
static_assert(sizeof(Guard) == sizeof(abi::__guard));

Guard& state_of(abi::__guard* guard) { return *reinterpret_cast<Guard*>(guard); }

}  // namespace

int abi::__cxa_guard_acquire(__guard* guard) {
  Guard& state = state_of(guard);
  const pid_t self = getpid();
  while (!state.is_done) {
    if (state.process.exchange(self) != self) return 1;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return 0;
}

void abi::__cxa_guard_release(__guard* guard) noexcept { state_of(guard).is_done = true; }

void abi::__cxa_guard_abort(__guard* guard) noexcept { state_of(guard).process = 0; }
