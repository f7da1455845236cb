#include "daemon_threads.h"

#include <atomic>
#include <exception>
#include <thread>

#include <unistd.h>

namespace plait::python {
namespace {

/// No thread until Python begins to exit.
std::atomic<std::thread::id> exiting_thread;
std::terminate_handler usual_handler = nullptr;

void sleep_if_left_behind() {
  const std::thread::id exiting = exiting_thread;
  if (exiting == std::thread::id() || exiting == std::this_thread::get_id() || Py_IsInitialized() != 0) return;
  while (true) pause();
}

void begin_exit() {
  exiting_thread = std::this_thread::get_id();
  usual_handler = std::set_terminate([] {
    sleep_if_left_behind();
    usual_handler();
  });
}

}  // namespace

void let_daemon_threads_sleep_at_exit() {
  nanobind::module_::import_("atexit").attr("register")(nanobind::cpp_function(begin_exit));
}

WithGil::WithGil() { sleep_if_left_behind(); }
WithGil::~WithGil() { sleep_if_left_behind(); }

}  // namespace plait::python
