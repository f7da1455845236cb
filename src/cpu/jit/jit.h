#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/hash.h"
#include "cpu/codegen/ssa.h"

namespace plait::cpu {

struct KernelSource {
  /// Equal only for equal code.
  Hash key;
  std::function<void(Emitter&)> emit;
};

struct Kernel {
  void (*entry)(const void* words) = nullptr;
  /// Keeps the machine code mapped.
  std::shared_ptr<const void> code;
};

/// Gathers the kernels that a plan needs, so that those which no cache has are compiled in one go.
class KernelBatch {
 public:
  /// The kernel can be called once `compile` has returned.
  std::shared_ptr<const Kernel> request(KernelSource source);

  /// Kernels that are `reusable` by other plans are stored one by one; the others share their fixed costs.
  void compile(bool reusable);

 private:
  std::vector<KernelSource> sources_;
  std::unordered_map<Hash, std::shared_ptr<Kernel>, Hash::Hasher> pending_;
};

/// How many kernels LLVM has compiled in this process.
int64_t compiled_kernel_count();

}  // namespace plait::cpu
