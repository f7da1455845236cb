#pragma once

namespace plait {

/// Lets a front end stop a long call: `check` runs on the calling thread about twenty times a second, and may throw.
void set_interrupt_check(void (*check)());

/// Runs the check if it is due. It costs a few nanoseconds otherwise.
void poll_interrupt();

/// Puts off interrupts on this thread, for work that must not stop half way.
class Uninterrupted {
 public:
  Uninterrupted();
  ~Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
};

}  // namespace plait
