#pragma once

#include "compiler/plan.h"
#include "cpu/jit/jit.h"

// The generated kernels, and the words that each is called with. Extents, strides and addresses are words, so that one
// kernel serves many shapes; strides and offsets are in bytes.

namespace plait::cpu {

/// Where a loop kernel's words lie: the extents, then for each operand its address, its stride in each loop, and its
/// lookup's last row and stride.
struct LoopWords {
  int64_t loops;

  int64_t address(int64_t operand) const { return loops + operand * (loops + 3); }
  int64_t stride(int64_t operand, int64_t loop) const { return address(operand) + 1 + loop; }
  int64_t last_row(int64_t operand) const { return stride(operand, loops); }
  int64_t row_stride(int64_t operand) const { return last_row(operand) + 1; }
  int64_t size(int64_t operands) const { return address(operands); }
};

/// The kernel for one chunk of `loop`, which has to outlive the result.
KernelSource loop_kernel(const compiler::Loop& loop);

/// The same for a loop with `block_rows`.
KernelSource transpose_kernel(const compiler::Loop& loop);

/// c[i, j] (+)= sum over k of a[i, k] * b[k, j], for one panel of contiguous columns. The tables hold offsets.
struct MatmulWords {
  int64_t a, a_rows, a_depths;
  int64_t b, b_depths;
  int64_t c, c_rows;
  int64_t rows, depth, columns;
  int64_t accumulate, prefetch;
};

/// The kernel for a panel of `columns`. If it is `masked`, the panel may end anywhere in its last vector.
KernelSource matmul_kernel(const compiler::Matmul& matmul, int64_t columns, bool masked);

/// packed[k, j] = source[k, j]. The tables hold offsets, and `pitch` leads from one packed depth to the next.
struct PackWords {
  int64_t packed, pitch, packed_offsets;
  int64_t source, depth_offsets, column_offsets;
  int64_t depth, columns;
};

/// What a packing kernel moves at once: neighbours along the columns if `depth` is 1, and otherwise neighbours along
/// the depth, which it transposes. It writes whole blocks, but reads nothing past the ends.
struct PackBlock {
  DType dtype;
  int64_t depth, columns;
};
KernelSource pack_kernel(const PackBlock& block);

}  // namespace plait::cpu
