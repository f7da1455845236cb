#include "core/require.h"

#include <atomic>

namespace plait {
namespace {

thread_local std::string_view context_name;
std::atomic<std::string (*)()> source_locator{nullptr};

}  // namespace

ErrorContext::ErrorContext(std::string_view name) : outermost_(context_name.empty()) {
  if (outermost_) context_name = name;
}

ErrorContext::~ErrorContext() {
  if (outermost_) context_name = {};
}

std::string ErrorContext::describe(std::string_view message) {
  return context_name.empty() ? std::string(message) : text("{}: {}", context_name, message);
}

void set_source_locator(std::string (*locate)()) { source_locator = locate; }

std::string source_location() {
  auto locate = source_locator.load();
  return locate != nullptr ? locate() : std::string();
}

}  // namespace plait
