#include "cpu/program/variant.h"

#include <cstring>

#include <llvm/ADT/SmallVector.h>

#include "compiler/compile.h"
#include "core/axes.h"
#include "core/pool.h"
#include "cpu/jit/target.h"
#include "cpu/program.h"
#include "primitives/constants.h"
#include "rewrite/optimize.h"
#include "transforms/control_flow.h"

namespace plait::cpu {
namespace {

constexpr int64_t kStackWorkspaceBytes = 4096;

ir::Value constant_of(const Leaf& leaf, DType dtype) {
  if (leaf.array == nullptr || leaf.array->shape.empty()) return ir::literal(Scalar::load(leaf.data(), dtype), dtype);
  Array snapshot = Array::allocate(dtype, leaf.array->shape);
  std::memcpy(snapshot.data.get(), leaf.data(), leaf.foldable().size());
  return ir::capture(std::move(snapshot));
}

}  // namespace

Instance::Instance(const ir::Graph& structure, const Inputs& inputs, const ir::Flags& folded)
    : graph(inputs.bindings.empty() ? structure : ir::substitute(structure, inputs.bindings)), folded(folded) {
  ir::Values values = graph.parameters();
  ir::Values parameters(values.begin(), values.begin() + std::ssize(inputs.arguments));
  for (const Array& argument : inputs.arguments) strides.push_back(argument.strides);
  for (size_t i = 0; i < inputs.leaves.size(); ++i) {
    const Leaf& leaf = inputs.leaves[i];
    ir::Value& value = values[inputs.arguments.size() + i];
    if (folded[i]) {
      value = constant_of(leaf, value.dtype());
    } else {
      parameters.push_back(value);
      strides.push_back(leaf.array != nullptr ? leaf.array->strides : Ints{});
    }
  }
  if (parameters.size() == values.size()) return;
  ir::EffectScope scope;
  ir::Values results = ir::call(graph, values);
  graph = {std::move(parameters), std::move(results), scope.take()};
}

void Instance::optimize() {
  auto rewritten = [](const ir::Graph& each, int64_t steps) {
    return rewrite::optimize(each, [](const ir::Values& values) { return evaluate(values, {}, Fusion::never); }, steps);
  };
  graph = ir::rewrite_bodies(rewritten(graph, 1), rewritten);
  optimized = true;
}

compiler::Plan Instance::plan() const { return compiler::compile(graph, strides, {target().machine, optimized}); }

Variant::Variant(const Instance& instance, const Inputs& inputs, int64_t lifetime)
    : bindings_(inputs.bindings), optimized_(instance.optimized), lifetime_(lifetime) {
  for (const Array& argument : inputs.arguments) strides_.push_back(argument.strides);
  for (int64_t i = 0; i < std::ssize(inputs.leaves); ++i) {
    if (instance.folded[i]) {
      folded_leaves_.emplace_back(i, inputs.leaves[i].foldable());
    } else {
      passed_leaves_.push_back(i);
    }
  }
  for (const ir::Value& result : instance.graph.results()) {
    const Ints shape = to_ints(result.shape());
    const int64_t bytes = (numel(result.shape()) * itemsize(result.dtype())).value();
    results_.push_back({{nullptr, result.dtype(), shape, contiguous_strides(shape)}, bytes});
  }

  const compiler::Plan plan = instance.plan();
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
  return std::all_of(folded_leaves_.begin(), folded_leaves_.end(),
                     [&](const auto& folded) { return inputs.leaves[folded.first].foldable() == folded.second; });
}

std::vector<Array> Variant::run(const Inputs& inputs) const {
  alignas(kBufferAlignment) std::array<std::byte, kStackWorkspaceBytes> stack;
  const int64_t workspace_bytes = executable_->workspace_bytes();
  const std::shared_ptr<std::byte> heap =
      workspace_bytes > kStackWorkspaceBytes ? allocate_buffer(workspace_bytes) : nullptr;

  llvm::SmallVector<Address, 64> bases = {0, address_of(heap ? heap.get() : stack.data())};
  for (const Array& argument : inputs.arguments) bases.push_back(address_of(argument.data.get()));
  for (int64_t index : passed_leaves_) bases.push_back(address_of(inputs.leaves[index].data()));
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
