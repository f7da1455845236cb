#pragma once

#include <span>

#include "cpu/codegen/kernels.h"
#include "cpu/runtime/executable.h"

namespace plait::cpu {

/// Copies a block of one of a product's factors into the order in which the kernel reads it: panel by panel, and in
/// each, depth by depth.
class Packer {
 public:
  /// A block has at most `count` entries along `across`, and a panel `width` of them.
  Packer(const compiler::Matmul& matmul, Size compiler::Matmul::Axis::* factor, const compiler::Matmul::Axes& across,
         int64_t count, int64_t width, int64_t lanes, KernelBatch& kernels);

  /// What a packed block takes.
  int64_t bytes() const { return bytes_; }
  /// Where each entry along either axis lies in it.
  const Ints& depth_offsets() const { return depth_offsets_; }
  const Ints& across_offsets() const { return across_offsets_; }

  /// The offsets are those of the block's entries from `source`.
  void pack(Address packed, Address source, std::span<const int64_t> depths, std::span<const int64_t> across) const {
    const PackWords words{packed,
                          pitch_,
                          address_of(across_offsets_.data()),
                          source,
                          address_of(depths.data()),
                          address_of(across.data()),
                          std::ssize(depths),
                          std::ssize(across)};
    kernel_->entry(&words);
  }

 private:
  std::shared_ptr<const Kernel> kernel_;
  int64_t pitch_, bytes_;
  Ints depth_offsets_, across_offsets_;
};

}  // namespace plait::cpu
