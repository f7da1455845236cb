#pragma once

#include <nanobind/nanobind.h>

// Once Python is exiting, it ends a daemon thread that wants the GIL by unwinding its stack, which aborts the process
// at the first destructor or `noexcept` function. Such a thread sleeps instead, as it does by itself from Python 3.14.

namespace plait::python {

/// Arranges that, for a thread that is being unwound out of a wait for the GIL.
void let_daemon_threads_sleep_at_exit();

/// Holds the GIL for code that may not have it.
class WithGil {
 public:
  WithGil();
  ~WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;

 private:
  nanobind::gil_scoped_acquire acquire_;
};

}  // namespace plait::python
