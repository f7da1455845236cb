#pragma once

namespace plait {

/// While it lives, the operations that this thread runs or records are watched, and so are their derivatives. If a NaN
/// that one of them makes reaches a result, the call throws a `FloatingPointError` that names the operator and the
/// line. Watched code runs unoptimized, one step at a time. `DebugNans(false)` exempts a part.
class DebugNans {
 public:
  explicit DebugNans(bool enabled = true);
  ~DebugNans();
  DebugNans(const DebugNans&) = delete;
  DebugNans& operator=(const DebugNans&) = delete;

 private:
  bool outer_;
};

/// Whether the innermost `DebugNans` on this thread is enabled.
bool is_debugging_nans();

}  // namespace plait
