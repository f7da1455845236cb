#pragma once

#include <mutex>

#include <pthread.h>

namespace plait {

template <typename Owner>
struct ForkSafeMutex {
  static constinit inline std::mutex mutex;
  /// When the library is loaded, so that no fork finds this half done.
  static inline const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
};

/// The one mutex that belongs to `Owner`. It is held across `fork`, so a child never inherits it locked by a thread
/// that does not exist there. Take no other such mutex while holding it.
template <typename Owner>
std::mutex& fork_safe_mutex() {
  static_cast<void>(&ForkSafeMutex<Owner>::registered);
  return ForkSafeMutex<Owner>::mutex;
}

}  // namespace plait
