#include "tensor/thread_claim.h"

#include <algorithm>
#include <thread>
#include <vector>

#include "core/fork_safe_mutex.h"
#include "core/require.h"

namespace plait {
namespace {

struct Claim {
  int64_t recording;
  std::thread::id thread;
};

std::vector<Claim>& claims() {
  static auto& all = *new std::vector<Claim>;  // Threads may outlive static objects.
  return all;
}

}  // namespace

ThreadClaim::ThreadClaim(int64_t recording) : recording_(recording) {
  const std::scoped_lock lock(fork_safe_mutex<ThreadClaim>());
  claims().push_back({recording, std::this_thread::get_id()});
}

ThreadClaim::~ThreadClaim() {
  const std::scoped_lock lock(fork_safe_mutex<ThreadClaim>());
  claims().erase(std::ranges::find(claims(), recording_, &Claim::recording));
}

void ThreadClaim::respect(int64_t recording) {
  const std::scoped_lock lock(fork_safe_mutex<ThreadClaim>());
  const auto claim = std::ranges::find(claims(), recording, &Claim::recording);
  require<TraceError>(claim == claims().end() || claim->thread == std::this_thread::get_id(),
                      "the tensor belongs to a transform that is running on another thread. A transform records only "
                      "its own thread, so start the threads outside it");
}

}  // namespace plait
