#pragma once

#include <cstdint>

// What is refused, so that a runaway loop or recursion gets an error before it takes the stack or all the memory.

namespace plait {

/// Transforms, branches and loops inside one another.
inline constexpr int kMaxNesting = 200;
/// The tensors that one outermost transform or operator makes, views included.
inline constexpr int64_t kMaxTensors = 5'000'000;

/// One level of tracing on this thread. Making one beyond `kMaxNesting` throws.
class Nesting {
 public:
  Nesting();
  ~Nesting();
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

  static int depth();
};

/// Throws if `count` is beyond `kMaxTensors`.
void require_tensor_count(int64_t count);
/// Throws if a process may not hold the results of `count` primitives at once, in all its graphs.
void require_value_count(int64_t count);

}  // namespace plait
