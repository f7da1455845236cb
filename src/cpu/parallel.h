#pragma once

#include <cstdint>
#include <functional>

namespace plait::cpu {

/// Calls `task` for each index below `count`, on the pool, and rethrows what a task throws. Inside a task it runs
/// on the calling thread.
void parallel_for(int64_t count, const std::function<void(int64_t)>& task);

/// How many threads a `parallel_for` called from here would use.
int available_threads();

}  // namespace plait::cpu
