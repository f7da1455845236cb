#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include <fmt/core.h>

#include "plait/core/error.h"
#include "plait/core/size.h"

namespace plait {

/// Names the operator or transform in whose course errors are raised. The outermost scope on the thread wins, so
/// that an error names what the user called. `name` has to outlive the scope.
class ErrorContext {
 public:
  explicit ErrorContext(std::string_view name);
  ~ErrorContext();
  ErrorContext(const ErrorContext&) = delete;
  ErrorContext& operator=(const ErrorContext&) = delete;

  /// The current name. Empty outside any scope.
  static std::string_view name();
  /// `message`, after the current name and a colon if there is one.
  static std::string describe(std::string_view message);

 private:
  bool outermost_;
};

/// Lets a front end say where the user's code is, as "file:line". Without one, it is the `native_call_site`.
void set_source_locator(std::string (*locate)());
/// For the errors that compiled code raises later. Empty for an eager operator, which raises its own at once.
std::string source_location();

namespace detail {
template <typename T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_convertible_v<T, std::string_view>) {
    return (value);
  } else {
    return to_string(value);
  }
}
}  // namespace detail

/// `fmt::format` that also takes whatever has a `to_string`.
template <typename... Args>
std::string text(std::string_view pattern, const Args&... args) {
  return [&](const auto&... shown) {
    return fmt::vformat(pattern, fmt::make_format_args(shown...));
  }(detail::printable(args)...);
}

template <typename E, typename... Args>
[[noreturn, gnu::cold]] void fail(std::string_view pattern, const Args&... args) {
  throw E(ErrorContext::describe(text(pattern, args...)));
}

template <typename E, typename... Args>
void require(bool condition, std::string_view pattern, const Args&... args) {
  if (!condition) [[unlikely]] {
    fail<E>(pattern, args...);
  }
}

}  // namespace plait
