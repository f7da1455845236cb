#pragma once

#include <algorithm>
#include <cstdint>

#include "plait/core/dtype.h"

namespace plait::compiler {

/// All that the compiler knows of the processor.
struct Machine {
  int64_t vector_bytes;
  int64_t vector_registers;
  /// The largest cache that a core has to itself.
  int64_t cache_bytes;
  /// Fixed for the process, unlike the thread count, so that a plan's results do not depend on the latter.
  int64_t cores;
  /// Whether adding up two products of bfloat16s is as quick as one of float32s.
  bool multiplies_pairs = false;

  /// Elements per vector. Narrow dtypes are counted as the 32 bits that they are computed in.
  int64_t lanes(DType dtype) const { return vector_bytes / std::max<int64_t>(itemsize(real_dtype(dtype)), 4); }
};

struct Options {
  Machine machine;
  /// Whether to fuse, and to make kernels for these very shapes. Otherwise each node takes a kernel from a small set
  /// that serves all shapes.
  bool specialize;
};

}  // namespace plait::compiler
