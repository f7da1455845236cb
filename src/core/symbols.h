#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "plait/core/size.h"

namespace plait {

/// Symbols with the sizes that they stand for, which in a call are integers.
using Bindings = std::vector<std::pair<Size, Size>>;

/// Whether `size` is a bare symbol, not an integer or a compound expression.
bool is_symbol(Size size);
/// `size` with the bound symbols replaced.
Size substitute(Size size, const Bindings& bindings);
/// For cost models: the integer, else its value in the call being traced, else a typical extent. Records no guard.
int64_t estimate(Size size);

/// A comparison that a trace assumed.
struct Guard {
  enum class Relation : uint8_t { equal, not_equal, less, greater_equal };
  /// What else would be different if it failed: only what aliases what, an argument would be refused, or anything.
  enum class Stake : uint8_t { aliasing, error, result };

  Size left;
  Relation relation;
  Size right;
  Stake stake = Stake::result;
  /// The operator that asked, and where, as `source_location` gives it. Either may be empty.
  std::string operation = {}, location = {};

  bool holds(const Bindings& bindings) const;
  /// The operator and the user's line, as far as they are known.
  std::string origin() const;
};
std::string to_string(const Guard& guard);

/// While one is open on the thread, guards have `stake`. Where that is not the result, a symbol that has no present
/// value counts as a typical one.
class Deciding {
 public:
  explicit Deciding(Guard::Stake stake);
  ~Deciding();
  Deciding(const Deciding&) = delete;
  Deciding& operator=(const Deciding&) = delete;

  /// Whether the ranges have left a comparison open.
  bool has_assumed() const { return has_assumed_; }

 private:
  friend bool assume(Guard guard);

  Guard::Stake stake_;
  bool has_assumed_ = false;
  Deciding* outer_;
};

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
  /// Those on aliasing are left out, unless something that is watched has been written to.
  std::vector<Guard> guards() const;
  void add(Guard guard);

  void watch(const std::shared_ptr<const void>& storage) { watched_.emplace(storage.get(), storage); }
  void note_write(const void* storage) { shows_aliasing_ |= watched_.contains(storage); }

 private:
  Bindings bindings_;
  std::vector<Guard> guards_;
  /// The references keep the addresses from being used again.
  std::unordered_map<const void*, std::weak_ptr<const void>> watched_;
  bool shows_aliasing_ = false;
  GuardScope* outer_;
};

}  // namespace plait
