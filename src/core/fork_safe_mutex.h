#pragma once

#include <mutex>

#include <pthread.h>

namespace plait {

/// The one mutex that belongs to `Owner`. It is held across `fork`, so a child never inherits it locked by a thread
/// that does not exist there. Take no other such mutex while holding it.
template <typename Owner>
std::mutex& fork_safe_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace plait
