#include "cpu/program.h"

#include <cstring>

#include "compiler/compile.h"
#include "core/interrupt.h"
#include "core/require.h"
#include "cpu/jit/target.h"
#include "cpu/program/family.h"

namespace plait::cpu {
namespace {

/// Below this, planning a copy takes longer than making it element by element.
constexpr int64_t kSmallestPlannedCopy = 1024;

void copy_elements(const Array& target, std::byte* to, const Array& source, const std::byte* from, size_t axis) {
  const int64_t bytes = itemsize(target.dtype);
  if (axis == target.shape.size()) {
    std::memcpy(to, from, bytes);
    return;
  }
  for (int64_t i = 0; i < target.shape[axis]; ++i) {
    copy_elements(target, to + i * target.strides[axis] * bytes, source, from + i * source.strides[axis] * bytes,
                  axis + 1);
  }
}

}  // namespace

struct Program::State {
  Trace trace;
  Fusion fusion;
  std::shared_ptr<Family> family = Family::of(trace, fusion);
};

Program::Program(const ir::Values& parameters, const ir::Values& results, const ir::Values& effects, Fusion fusion)
    : state_(std::make_shared<const State>(State{Trace(parameters, results, effects), fusion})) {}

std::vector<Array> Program::run(std::span<const Array> arguments, const Bindings& bindings) const {
  const Inputs inputs{arguments, state_->trace.leaves(), bindings};
  return state_->family->run(inputs, state_->fusion);
}

std::string Program::explain(std::span<const Array> arguments, const Bindings& bindings) const {
  const Inputs inputs{arguments, state_->trace.leaves(), bindings};
  const std::shared_ptr<const Blueprint> blueprint = state_->family->optimized(inputs);
  std::string guards;
  for (const Guard& guard : blueprint->guards()) guards += text("planned for: {}\n", guard);
  return text("{}\n{}plan\n{}", blueprint->graph(), guards, blueprint->fitted(inputs));
}

std::vector<Array> evaluate(const ir::Values& values, const ir::Values& effects, Fusion fusion) {
  const Trace trace({}, values, effects);
  const Bindings none;
  const Inputs inputs{{}, trace.leaves(), none};
  return Family::of(trace, fusion)->run(inputs, fusion);
}

void copy(const Array& target, const Array& source) {
  if (target.numel() == 0) return;
  if (target.is_contiguous() && source.is_contiguous()) {
    std::memcpy(target.data.get(), source.data.get(), target.numel() * itemsize(target.dtype));
    return;
  }
  if (target.numel() < kSmallestPlannedCopy)
    return copy_elements(target, target.data.get(), source, source.data.get(), 0);
  const Uninterrupted whole_or_not_at_all;
  const compiler::Plan plan = compiler::compile_copy(target, source, {cpu::target().machine, /*specialize=*/false});
  KernelBatch kernels;
  const Executable executable(plan, kernels);
  kernels.compile(/*reusable=*/true);
  const std::array<Address, 4> bases = {0, 0, address_of(source.data.get()), address_of(target.data.get())};
  executable.run(bases.data());
}

Statistics statistics() { return {optimized_plan_count(), compiled_kernel_count()}; }

}  // namespace plait::cpu
