#pragma once

#include <mutex>

#include "core/interrupt.h"

// A forked child has only the thread that forked, so a lock that another thread held would stay locked in it for ever.
// Each lock is therefore one of two kinds: ours is a `fork_safe_mutex`, and a library's is taken under `ForkDelay`.

namespace plait {

struct ForkSafeMutex {
  std::mutex mutex;
  ForkSafeMutex* next = nullptr;

  /// Has every `fork` take the mutex from now on.
  bool enlist();
};

template <typename Owner>
struct MutexOf {
  static constinit inline ForkSafeMutex own;
  /// When the library is loaded, so that no fork finds this half done.
  static inline const bool is_enlisted = own.enlist();
};

/// The one mutex that belongs to `Owner`. Its holder may take others, but must not call into a front end.
template <typename Owner>
std::mutex& fork_safe_mutex() {
  static_cast<void>(&MutexOf<Owner>::is_enlisted);
  return MutexOf<Owner>::own.mutex;
}

/// Makes forks wait while it lives, for a call into a library that has locks of its own. Make none while holding
/// another or a `fork_safe_mutex`, or while initializing a static variable.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;

 private:
  /// Python checks for signals under its own lock, which a thread that waits to fork holds.
  Uninterrupted no_call_into_python_;
};

}  // namespace plait
