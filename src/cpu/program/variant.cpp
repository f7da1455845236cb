#include "cpu/program/variant.h"

#include <llvm/ADT/SmallVector.h>

#include "core/axes.h"
#include "core/pool.h"

namespace plait::cpu {
namespace {

constexpr int64_t kStackWorkspaceBytes = 4096;

}  // namespace

Variant::Variant(const Blueprint& blueprint, const Inputs& inputs, int64_t lifetime)
    : bindings_(inputs.bindings),
      leaves_(blueprint.leaves()),
      optimized_(blueprint.is_optimized()),
      lifetime_(lifetime) {
  for (const Array& argument : inputs.arguments) strides_.push_back(argument.strides);
  for (const Ints& shape : blueprint.shapes(inputs)) {
    const DType dtype = blueprint.graph().results()[results_.size()].dtype();
    const int64_t bytes = (Size(product(shape)) * itemsize(dtype)).value();
    results_.push_back({{nullptr, dtype, shape, contiguous_strides(shape)}, bytes});
  }

  const compiler::Plan plan = blueprint.fitted(inputs);
  KernelBatch kernels;
  executable_ = std::make_unique<const Executable>(plan, kernels);
  kernels.compile(/*reusable=*/!optimized_);
}

bool Variant::serves(const Inputs& inputs) const {
  auto same = [](const auto& a, const auto& b) { return a.second == b.second && provably_equal(a.first, b.first); };
  if (!std::equal(bindings_.begin(), bindings_.end(), inputs.bindings.begin(), inputs.bindings.end(), same))
    return false;
  for (size_t i = 0; i < strides_.size(); ++i) {
    if (inputs.arguments[i].strides != strides_[i]) return false;
  }
  return leaves_.allows(inputs.leaves);
}

std::vector<Array> Variant::run(const Inputs& inputs) const {
  alignas(kBufferAlignment) std::array<std::byte, kStackWorkspaceBytes> stack;
  const int64_t workspace_bytes = executable_->workspace_bytes();
  const std::shared_ptr<std::byte> heap =
      workspace_bytes > kStackWorkspaceBytes ? allocate_buffer(workspace_bytes) : nullptr;

  llvm::SmallVector<Address, 64> bases = {0, address_of(heap ? heap.get() : stack.data())};
  for (const Array& argument : inputs.arguments) bases.push_back(address_of(argument.data.get()));
  for (int64_t index : leaves_.passed) bases.push_back(address_of(inputs.leaves[index].data()));
  std::vector<Array> results;
  results.reserve(results_.size());
  for (const Result& result : results_) {
    results.push_back(result.layout);
    results.back().data = allocate_buffer(result.bytes);
    bases.push_back(address_of(results.back().data.get()));
  }
  executable_->run(bases.data());
  return results;
}

}  // namespace plait::cpu
