#include "cpu/runtime/packer.h"

#include <bit>
#include <numeric>

#include "core/pool.h"

namespace plait::cpu {
namespace {

using compiler::Matmul;

int64_t covering_vector(int64_t count, int64_t lanes) {
  return std::min(lanes, static_cast<int64_t>(std::bit_ceil<uint64_t>(count)));
}

/// How many neighbouring entries along `axes` can be read at once, when those are taken `block` at a time.
int64_t run_length(const Matmul::Axes& axes, Size Matmul::Axis::* factor, int64_t block, int64_t lanes) {
  int64_t run = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend() && (*axis).*factor == run; ++axis) run *= axis->extent.value();
  if (run == compiler::extent(axes)) return covering_vector(block, lanes);
  return std::gcd(std::gcd(run, block >= compiler::extent(axes) ? run : block), lanes);
}

}  // namespace

Packer::Packer(const Matmul& matmul, Size Matmul::Axis::* factor, const Matmul::Axes& across, int64_t count,
               int64_t width, int64_t lanes, KernelBatch& kernels) {
  // A vector must not reach into the next panel.
  const int64_t widest = count == width ? covering_vector(width, lanes) : std::gcd(width, lanes);
  PackBlock block{matmul.c.dtype, 1, std::min(run_length(across, factor, count, lanes), widest)};
  if (block.columns == 1 && widest > 1) {
    block.depth = run_length(matmul.depth, factor, matmul.depth_block, lanes);
    block.columns = block.depth > 1 ? widest : 1;
  }
  kernel_ = kernels.request(pack_kernel(block));
  pitch_ = compiler::round_up(width, block.columns) * itemsize(block.dtype);
  // The padding keeps the panels out of each other's cache sets.
  const int64_t panel_bytes =
      compiler::round_up(compiler::round_up(matmul.depth_block, block.depth) * pitch_ + 1, kBufferAlignment);
  bytes_ = compiler::ceil_div(count, width) * panel_bytes;
  for (int64_t j = 0; j < count; ++j)
    across_offsets_.push_back(j / width * panel_bytes + j % width * itemsize(block.dtype));
  for (int64_t k = 0; k < matmul.depth_block; ++k) depth_offsets_.push_back(k * pitch_);
}

}  // namespace plait::cpu
