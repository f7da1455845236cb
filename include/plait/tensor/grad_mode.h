#pragma once

namespace plait {

/// Whether reverse mode sees what this thread computes. Forward mode always does.
bool is_grad_enabled();
void set_grad_enabled(bool enabled);

/// Sets the grad mode until it is destroyed.
class GradMode {
 public:
  explicit GradMode(bool enabled) : outer_(is_grad_enabled()) { set_grad_enabled(enabled); }
  ~GradMode() { set_grad_enabled(outer_); }
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;

 private:
  bool outer_;
};

/// While it lives, results are constants to the enclosing `grad`, `vjp` and `jacrev`, and a write changes a tensor's
/// elements but not its gradient's path. A transform started meanwhile still sees its own function.
struct NoGrad : GradMode {
  NoGrad() : GradMode(false) {}
};

}  // namespace plait
