#include "cpu/program.h"

#include "core/require.h"
#include "cpu/program/family.h"
#include "cpu/program/pieces.h"

namespace plait::cpu {
namespace {

std::vector<Array> run_family(Family& family, Inputs inputs, Fusion fusion) {
  if (inputs.destinations.empty()) return family.run(inputs, fusion);
  inputs.overwrites = possible_overwrites(inputs.destinations, inputs.arguments, inputs.leaves);
  std::vector<Array> results = family.run(inputs, fusion);
  write_back(results, inputs.destinations);
  return results;
}

std::vector<Array> run_whole(const Trace& trace, Fusion fusion, std::span<const Array> destinations) {
  const Bindings none;
  return run_family(*Family::of(trace, fusion), {{}, trace.leaves(), none, destinations}, fusion);
}

}  // namespace

struct Program::State {
  Trace trace;
  Fusion fusion;
  std::shared_ptr<Family> family = Family::of(trace, fusion);
};

Program::Program(const ir::Values& parameters, const ir::Values& results, const ir::Values& effects, Fusion fusion)
    : state_(std::make_shared<const State>(State{Trace(parameters, results, effects), fusion})) {}

std::vector<Array> Program::run(std::span<const Array> arguments, const Bindings& bindings,
                                std::span<const Array> destinations) const {
  return run_family(*state_->family, {arguments, state_->trace.leaves(), bindings, destinations}, state_->fusion);
}

void Program::anticipate(std::span<const Array> arguments, const Bindings& bindings) const {
  state_->family->optimized({arguments, state_->trace.leaves(), bindings});
}

std::string Program::explain(std::span<const Array> arguments, const Bindings& bindings) const {
  const Inputs inputs{arguments, state_->trace.leaves(), bindings};
  const std::shared_ptr<const Blueprint> blueprint = state_->family->optimized(inputs);
  std::string guards;
  for (const Guard& guard : blueprint->guards()) guards += text("planned for: {}\n", guard);
  return text("{}\n{}plan\n{}", blueprint->graph(), guards, blueprint->fitted(inputs));
}

std::vector<Array> evaluate(const ir::Values& values, const ir::Values& effects, Fusion fusion,
                            std::span<const Array> destinations) {
  const Trace trace({}, values, effects);
  if (trace.graph().nodes().size() <= kLongestWholeGraph) return run_whole(trace, fusion, destinations);
  const ir::Graph last = run_up_to_last_piece(trace.graph(), [&](const ir::Graph& piece) {
    return run_whole(Trace({}, piece.results(), piece.effects()), fusion, {});
  });
  return run_whole(Trace({}, last.results(), last.effects()), fusion, destinations);
}

Statistics statistics() { return {optimized_plan_count(), compiled_kernel_count()}; }

}  // namespace plait::cpu
