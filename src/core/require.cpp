#include "core/require.h"

#include <atomic>

#include "core/call_site.h"
#include "core/limits.h"
#include "plait/core/debug.h"

namespace plait {
namespace {

thread_local std::string_view context_name;
std::atomic<std::string (*)()> source_locator{native_call_site};

}  // namespace

ErrorContext::ErrorContext(std::string_view name) : outermost_(context_name.empty()) {
  if (outermost_) context_name = name;
}

ErrorContext::~ErrorContext() {
  if (outermost_) context_name = {};
}

std::string_view ErrorContext::name() { return context_name; }

std::string ErrorContext::describe(std::string_view message) {
  return context_name.empty() ? std::string(message) : text("{}: {}", context_name, message);
}

void set_source_locator(std::string (*locate)()) { source_locator = locate; }

std::string source_location() {
  return Nesting::depth() > 0 || is_debugging_nans() ? source_locator.load()() : std::string();
}

}  // namespace plait
