#include "cpu/program/variant.h"

#include <llvm/ADT/SmallVector.h>

#include "compiler/in_place.h"
#include "core/address_range.h"
#include "core/axes.h"
#include "core/interrupt.h"
#include "core/pool.h"

namespace plait::cpu {
namespace {

constexpr int64_t kStackWorkspaceBytes = 4096;

}  // namespace

Variant::Variant(const Blueprint& blueprint, const Inputs& inputs, int64_t lifetime)
    : bindings_(inputs.bindings),
      leaves_(blueprint.leaves()),
      overwrites_(inputs.overwrites),
      destination_count_(inputs.destinations.size()),
      optimized_(blueprint.is_optimized()),
      lifetime_(lifetime) {
  for (const Array& argument : inputs.arguments) strides_.push_back(argument.strides);
  for (const Ints& shape : blueprint.shapes(inputs)) {
    const DType dtype = blueprint.graph().results()[results_.size()].dtype();
    const Ints& chosen = blueprint.result_strides()[results_.size()];
    const Size elements = chosen.empty() ? product(shape) : element_range(shape, chosen).end;
    results_.push_back({{nullptr, dtype, shape, chosen.empty() ? contiguous_strides(shape) : chosen},
                        (elements * itemsize(dtype)).value()});
  }

  compiler::Plan plan = blueprint.fitted(inputs);
  const compiler::Plan last_steps =
      overwrite_where_possible(plan, inputs) ? compiler::split_off_last_loops(plan) : compiler::Plan{};
  KernelBatch kernels;
  if (!last_steps.steps.empty()) overwriting_ = std::make_unique<const Executable>(last_steps, kernels);
  executable_ = std::make_unique<const Executable>(plan, kernels);
  kernels.compile(/*reusable=*/!optimized_);
}

bool Variant::overwrite_where_possible(compiler::Plan& plan, const Inputs& inputs) {
  const size_t arguments = inputs.arguments.size();
  bool overwrites = false;
  for (const auto& [destination, strides, input] : overwrites_) {
    std::optional<int64_t> port = input;
    if (input && *input >= arguments) {
      // A leaf that is folded is a copy, and has no port.
      const auto passed = std::ranges::find(leaves_.passed, *input - arguments);
      port = passed == leaves_.passed.end() ? std::nullopt
                                            : std::optional<int64_t>(arguments + (passed - leaves_.passed.begin()));
    }
    const size_t result = results_.size() - destination_count_ + destination;
    const auto result_port = static_cast<int64_t>(arguments + leaves_.passed.size() + result);
    if (results_[result].layout.strides != strides || !compiler::compute_in_place(plan, result_port, port)) continue;
    results_[result].destination = destination;
    overwrites = true;
  }
  return overwrites;
}

bool Variant::serves(const Inputs& inputs) const {
  if (overwrites_ != inputs.overwrites || (!overwrites_.empty() && destination_count_ != inputs.destinations.size()))
    return false;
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
    results.back().data =
        result.destination ? inputs.destinations[*result.destination].data : allocate_buffer(result.bytes);
    bases.push_back(address_of(results.back().data.get()));
  }
  executable_->run(bases.data());
  if (overwriting_) {
    const Uninterrupted whole_or_not_at_all;
    overwriting_->run(bases.data());
  }
  return results;
}

}  // namespace plait::cpu
