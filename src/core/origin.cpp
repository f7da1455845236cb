#include "core/origin.h"

#include <utility>

#include "core/require.h"
#include "plait/core/debug.h"

namespace plait {
namespace {

struct Watch {
  bool enabled = false;
  const OriginScope* scope = nullptr;
};
thread_local Watch watch;

}  // namespace

bool is_debugging_nans() { return watch.enabled; }
void set_debugging_nans(bool enabled) { watch.enabled = enabled; }

DebugNans::DebugNans(bool enabled) : outer_(std::exchange(watch.enabled, enabled)) {}
DebugNans::~DebugNans() { watch.enabled = outer_; }

OriginRef current_origin() {
  const auto [enabled, scope] = watch;
  if (enabled) {
    const std::string_view name = ErrorContext::name();
    if (!name.empty() && (scope == nullptr || name.data() != scope->running_.data())) {
      return std::make_shared<const Origin>(Origin{std::string(name), source_location()});
    }
  }
  return scope != nullptr ? scope->origin_ : nullptr;
}

void OriginScope::open(const OriginRef& origin, Role role) {
  if (role == Role::same) {
    origin_ = origin;
  } else if (origin) {
    origin_ = std::make_shared<const Origin>(Origin{origin->name, origin->location, true});
  } else if (watch.enabled) {
    origin_ = std::make_shared<const Origin>(Origin{"an operation that was not watched", source_location(), true});
  } else {
    return;
  }
  running_ = ErrorContext::name();
  outer_ = std::exchange(watch.scope, this);
}

void OriginScope::close() { watch.scope = outer_; }

}  // namespace plait
