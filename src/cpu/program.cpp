#include "cpu/program.h"

#include <cstring>

#include "compiler/compile.h"
#include "core/require.h"
#include "cpu/jit/target.h"
#include "cpu/program/family.h"

namespace plait::cpu {

struct Program::State {
  Trace trace;
  Fusion fusion;
  std::shared_ptr<Family> family = Family::of(trace);
};

Program::Program(const ir::Values& parameters, const ir::Values& results, const ir::Values& effects, Fusion fusion)
    : state_(std::make_shared<const State>(State{Trace(parameters, results, effects), fusion})) {}

std::vector<Array> Program::run(std::span<const Array> arguments, const Bindings& bindings) const {
  const Inputs inputs{arguments, state_->trace.leaves(), bindings};
  return state_->family->variant_for(inputs, state_->fusion)->run(inputs);
}

std::string Program::explain(std::span<const Array> arguments, const Bindings& bindings) const {
  const Instance instance = state_->family->optimized({arguments, state_->trace.leaves(), bindings});
  return text("{}\nplan\n{}", instance.graph, instance.plan());
}

std::vector<Array> evaluate(const ir::Values& values, const ir::Values& effects, Fusion fusion) {
  const Trace trace({}, values, effects);
  const Bindings none;
  const Inputs inputs{{}, trace.leaves(), none};
  return Family::of(trace)->variant_for(inputs, fusion)->run(inputs);
}

void copy(const Array& target, const Array& source) {
  if (target.numel() == 0) return;
  if (target.is_contiguous() && source.is_contiguous()) {
    std::memcpy(target.data.get(), source.data.get(), target.numel() * itemsize(target.dtype));
    return;
  }
  const compiler::Plan plan = compiler::compile_copy(target, source, {cpu::target().machine, /*specialize=*/false});
  KernelBatch kernels;
  const Executable executable(plan, kernels);
  kernels.compile(/*reusable=*/true);
  const std::array<Address, 4> bases = {0, 0, address_of(source.data.get()), address_of(target.data.get())};
  executable.run(bases.data());
}

Statistics statistics() { return {optimized_variant_count(), compiled_kernel_count()}; }

}  // namespace plait::cpu
