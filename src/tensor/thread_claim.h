#pragma once

#include <cstdint>

namespace plait {

/// While it lives, the tensors of a recording belong to the thread that made this. What another thread computed from
/// them would be recorded nowhere, and so lose its derivatives.
class ThreadClaim {
 public:
  explicit ThreadClaim(int64_t recording);
  ~ThreadClaim();
  ThreadClaim(const ThreadClaim&) = delete;
  ThreadClaim& operator=(const ThreadClaim&) = delete;

  /// Throws `TraceError` if another thread has claimed `recording`.
  static void respect(int64_t recording);

 private:
  int64_t recording_;
};

}  // namespace plait
