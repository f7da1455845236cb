#include "core/limits.h"

#include "core/require.h"

namespace plait {
namespace {

constexpr int64_t kMaxValues = 10'000'000;

thread_local int nesting_depth = 0;

}  // namespace

Nesting::Nesting() {
  require<LimitError>(nesting_depth < kMaxNesting,
                      "transforms, branches and loops may nest at most {} deep. Both branches of cond are traced, so "
                      "write a recursion as a while_loop",
                      kMaxNesting);
  ++nesting_depth;
}

Nesting::~Nesting() { --nesting_depth; }

int Nesting::depth() { return nesting_depth; }

void require_tensor_count(int64_t count) {
  require<LimitError>(count <= kMaxTensors,
                      "one call may make at most {} tensors, but this one asks for {}. Write a long loop with scan or "
                      "while_loop, which trace its body once",
                      kMaxTensors, count);
}

void require_value_count(int64_t count) {
  require<LimitError>(count <= kMaxValues,
                      "the graphs of a process may hold at most {} primitives at once. Write a long loop with scan, "
                      "and take fewer derivatives of derivatives",
                      kMaxValues);
}

}  // namespace plait
