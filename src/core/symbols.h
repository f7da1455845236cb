#pragma once

#include <string>
#include <utility>
#include <vector>

#include "plait/core/size.h"

namespace plait {

/// Symbols with the integers that they stand for in one call.
using Bindings = std::vector<std::pair<Size, int64_t>>;

/// Whether `size` is a bare symbol, not an integer or a compound expression.
bool is_symbol(Size size);
/// `size` with the bound symbols replaced.
Size substitute(Size size, const Bindings& bindings);
/// For cost models: the integer, else its value in the call being traced, else a typical extent. Records no guard.
int64_t estimate(Size size);

/// A comparison that a trace assumed.
struct Guard {
  enum class Relation : uint8_t { equal, not_equal, less, greater_equal };
  Size left;
  Relation relation;
  Size right;

  bool holds(const Bindings& bindings) const;
};
std::string to_string(const Guard& guard);

/// While one is open on the thread, comparisons of unknown truth are answered from `bindings` and recorded.
/// Outside any scope they throw.
class GuardScope {
 public:
  explicit GuardScope(Bindings bindings);
  ~GuardScope();
  GuardScope(const GuardScope&) = delete;
  GuardScope& operator=(const GuardScope&) = delete;

  static GuardScope* current();
  const Bindings& bindings() const { return bindings_; }
  const std::vector<Guard>& guards() const { return guards_; }
  void add(const Guard& guard);

 private:
  Bindings bindings_;
  std::vector<Guard> guards_;
  GuardScope* outer_;
};

}  // namespace plait
