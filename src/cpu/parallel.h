#pragma once

#include <cstdint>
#include <functional>

namespace plait::cpu {

/// How many threads work started from here may use: one, inside a task.
int available_threads();

/// Calls `task` for each index below `count`, on at most `threads` threads, and rethrows what the lowest failing one
/// throws. Those after it may be left out.
void parallel_for(int64_t count, const std::function<void(int64_t)>& task, int threads = available_threads());

/// Inside a task: which of its `parallel_for`'s threads runs it.
int current_thread();

/// The processors in the affinity mask when plait was first used.
int processor_count();

}  // namespace plait::cpu
