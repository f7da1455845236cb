#pragma once

#include <memory>
#include <vector>

#include "compiler/plan.h"
#include "cpu/jit/jit.h"

namespace plait::cpu {

/// As generated code takes it.
using Address = int64_t;
inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }
// NOLINTNEXTLINE(performance-no-int-to-ptr)
inline std::byte* pointer_to(Address address) { return reinterpret_cast<std::byte*>(address); }

/// A run's base addresses: zero, the workspace, then the plan's ports.
using Bases = const Address*;
inline constexpr int64_t kWorkspaceBase = 1;
inline constexpr int64_t kFirstPortBase = 2;

/// Where a view begins, whatever the run.
struct Location {
  Location(const compiler::View& view, const compiler::Plan& plan);
  Address in(Bases bases) const { return bases[base] + offset; }

  int64_t base = 0;
  int64_t offset;
};

/// A step of a plan, ready to run.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void run(Bases bases) const = 0;
};

std::unique_ptr<Runner> make_runner(const compiler::Loop& loop, const compiler::Plan& plan, KernelBatch& kernels);
std::unique_ptr<Runner> make_runner(const compiler::Matmul& matmul, const compiler::Plan& plan, KernelBatch& kernels);
std::unique_ptr<Runner> make_runner(const compiler::Call& call, const compiler::Plan& plan, KernelBatch& kernels);
std::unique_ptr<Runner> make_runner(const compiler::Tiles& tiles, const compiler::Plan& plan, KernelBatch& kernels);
std::unique_ptr<Runner> make_runner(const compiler::Repeat& repeat, const compiler::Plan& plan, KernelBatch& kernels);

/// A fitted plan, ready to run from any number of threads once `kernels` are compiled.
class Executable {
 public:
  Executable(const compiler::Plan& plan, KernelBatch& kernels);

  int64_t workspace_bytes() const { return workspace_bytes_; }
  void run(Bases bases) const {
    for (const std::unique_ptr<Runner>& runner : runners_) runner->run(bases);
  }

 private:
  std::vector<std::unique_ptr<Runner>> runners_;
  std::vector<Array> constants_;
  int64_t workspace_bytes_;
};

}  // namespace plait::cpu
