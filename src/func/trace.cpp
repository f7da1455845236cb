#include "func/trace.h"

#include <algorithm>
#include <cstring>

#include "core/axes.h"
#include "func/shapes.h"
#include "plait/tensor/symbolic.h"
#include "tensor/operation.h"
#include "tensor/overlap.h"
#include "tensor/recording.h"

namespace plait::flat {
namespace {

constexpr std::string_view kInputRole = "depends on an input of compile, which traces the function only once";

}  // namespace

bool Assumption::holds() const {
  const Array now = captured.is_contiguous() ? captured : contiguous_copy(captured);
  const int64_t bytes = now.numel() * itemsize(now.dtype);
  return bytes == 0 || std::memcmp(now.data.get(), elements.data.get(), bytes) == 0;
}

Trace::Trace(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes) {
  // An input that escaped an earlier trace gets its memory now, in case it is written to.
  for (const Tensor& input : inputs) {
    if (!is_tracing() && !is_meta(input)) input.array();
  }
  types = symbolic_types(inputs, dynamic_shapes, bindings);
  if (const GuardScope* outer = GuardScope::current()) bindings = join(std::move(bindings), outer->bindings());
  const GuardScope guard_scope(bindings);
  Recording recording(Recording::Purpose::compile);
  const Level level;

  Tensors arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    parameters.push_back(ir::parameter(types[i], std::string(kInputRole)));
    const ImplRef argument = make_base(parameters.back());
    argument->strides = inputs[i].is_contiguous() ? row_major_strides(types[i].shape) : inputs[i].strides();
    argument->offset = inputs[i].storage_offset();
    if (inputs[i].impl().base().memory && inputs[i].impl().is_addressable())
      argument->memory = memory_of(inputs[i].impl());
    recording.bind(*argument, parameters.back());
    arguments.emplace_back(argument);
  }
  results = values_of(function(arguments));
  effects = recording.take_effects();

  const auto place_of = [&](const Recording::Root& root) {
    const auto found = std::find(parameters.begin(), parameters.end(), root.initial);
    return found == parameters.end() ? Place{{}, *root.owner->memory} : Place{found - parameters.begin()};
  };
  for (const Recording::Root* root : recording.written_roots()) {
    written.push_back(place_of(*root));
    results.push_back(root->contents.value);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_meta(inputs[i]) || value_of(arguments[i]) == parameters[i]) continue;
    written.push_back({i});
    results.push_back(value_of(arguments[i]));
  }
  if (!written.empty()) {
    for (const auto& [owner, root] : recording.roots()) {
      if (owner->memory) places.push_back(place_of(root));
    }
  }
  depends_on_layout = recording.mark() > 0 || recording.reads_strides;
  if (recording.reads_offsets) std::ranges::transform(inputs, std::back_inserter(offsets), &Tensor::storage_offset);
  for (const Array& captured : recording.inspected()) assumptions.push_back({captured, contiguous_copy(captured)});
  if (recording.key()) {
    parameters.push_back(recording.key());
    key_source = current_key_source();
  }
  guards = guard_scope.guards();
  // An argument that escapes is a parameter, not the memory of this call.
  for (const Tensor& argument : arguments) argument.impl().memory.reset();
}

}  // namespace plait::flat
