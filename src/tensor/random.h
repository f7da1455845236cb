#pragma once

#include <functional>

#include "ir/value.h"

// Keys for the counter-based generator. Each outermost operator or transform that draws takes one key from a source,
// and derives all its numbers from that, so they do not depend on how the work is divided.

namespace plait {

/// An int64 key of its own for one draw. Under `vmap` it follows the `randomness` option. Call it inside an
/// `operation`.
ir::Value next_random_key();

/// Gives a fresh key on each call.
using KeySource = std::function<int64_t()>;

/// The process's own generator, which `seed_keys` restarts, unless a `KeySourceScope` is open on the thread.
const KeySource& current_key_source();
/// Throws under a transform that has settled its key already.
void seed_keys(uint64_t seed);
/// The next key of `source`, as a 0-d array.
Array draw_key(const KeySource& source);

/// What tells one draw from another.
struct DrawNumber {
  int64_t number;
  /// Whether it counts from the key of the call. Otherwise it is the draw's key.
  bool is_relative;
};

/// Lets a front end's generator govern the draws on this thread. `compile` keeps the source that it was traced under.
class KeySourceScope {
 public:
  /// `next_draw` is asked for each draw, since the function may seed the generator between two.
  KeySourceScope(KeySource source, std::function<DrawNumber()> next_draw);
  ~KeySourceScope();
  KeySourceScope(const KeySourceScope&) = delete;
  KeySourceScope& operator=(const KeySourceScope&) = delete;

  const KeySource& source() const { return source_; }
  /// The key of the next draw, before the levels have their say.
  ir::Value next_key() const;

 private:
  KeySource source_;
  std::function<DrawNumber()> next_draw_;
  const KeySourceScope* outer_;
};

}  // namespace plait
