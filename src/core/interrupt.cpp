#include "core/interrupt.h"

#include <atomic>
#include <cstdint>
#include <ctime>
#include <utility>

namespace plait {
namespace {

constexpr int64_t kPeriodMilliseconds = 50;

std::atomic<void (*)()> interrupt_check = nullptr;
thread_local int64_t last_period = 0;
thread_local int postponements = 0;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  void (*const check)() = interrupt_check.load(std::memory_order_relaxed);
  if (check == nullptr || postponements > 0) return;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const int64_t period = (now.tv_sec * 1000 + now.tv_nsec / 1'000'000) / kPeriodMilliseconds;
  if (std::exchange(last_period, period) != period) check();
}

Uninterrupted::Uninterrupted() { ++postponements; }
Uninterrupted::~Uninterrupted() { --postponements; }

}  // namespace plait
