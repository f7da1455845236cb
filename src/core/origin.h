#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace plait {

/// Which of the user's operations a node belongs to. Only those that `DebugNans` watches have one.
struct Origin {
  std::string name;
  /// As `source_location` gives it.
  std::string location;
  bool is_derivative = false;
};
using OriginRef = std::shared_ptr<const Origin>;

/// The origin of a node that this thread makes now, or null.
OriginRef current_origin();

/// Passes a node's origin on to those that a transform makes from it. An operator that is called meanwhile, as by a
/// user's rule, has its own.
class OriginScope {
 public:
  enum class Role : uint8_t { same, derivative };

  explicit OriginScope(const OriginRef& origin, Role role = Role::same) {
    if (origin || role == Role::derivative) open(origin, role);
  }
  ~OriginScope() {
    if (origin_) close();
  }
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;

 private:
  friend OriginRef current_origin();
  void open(const OriginRef& origin, Role role);
  void close();

  OriginRef origin_;
  /// The operator that was running when it opened.
  std::string_view running_;
  const OriginScope* outer_ = nullptr;
};

/// For a front end whose scopes are not C++'s; others use `DebugNans`.
void set_debugging_nans(bool enabled);

}  // namespace plait
