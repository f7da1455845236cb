#include <algorithm>
#include <cstring>

#include "core/axes.h"
#include "cpu/program.h"
#include "func/signature.h"
#include "plait/func/flat.h"
#include "tensor/argument_arrays.h"
#include "tensor/operation.h"
#include "tensor/overlap.h"
#include "tensor/random.h"
#include "tensor/recording.h"

namespace plait::flat {
namespace {

constexpr std::string_view kInputRole = "depends on an input of compile, which traces the function only once";

/// Memory that a trace reads or writes: an input's, or a captured tensor's.
struct Place {
  std::optional<size_t> input;
  Array captured;

  const Array& in(std::span<const Array> arguments) const { return input ? arguments[*input] : captured; }
};

/// A captured tensor whose elements the traced function looked at.
struct Assumption {
  Array captured;
  Array elements;

  bool holds() const {
    const Array now = captured.is_contiguous() ? captured : contiguous_copy(captured);
    const int64_t bytes = now.numel() * itemsize(now.dtype);
    return bytes == 0 || std::memcmp(now.data.get(), elements.data.get(), bytes) == 0;
  }
};

/// The types of `inputs` with symbols for the dynamic dimensions, whose present sizes go to `bindings`.
ir::Types symbolic_types(const Tensors& inputs, const DynamicShapes& dynamic_shapes, Bindings& bindings) {
  require<ValueError>(dynamic_shapes.size() <= inputs.size(),
                      "dynamic_shapes has {} entries, but there are {} input tensors", dynamic_shapes.size(),
                      inputs.size());
  ir::Types types = types_of(inputs);
  for (size_t i = 0; i < dynamic_shapes.size(); ++i) {
    for (const auto& [dim, name] : dynamic_shapes[i]) {
      const int64_t rank = inputs[i].dim();
      require<IndexError>(-rank <= dim && dim < rank,
                          "dynamic_shapes: dimension {} is out of range for input {}, which has shape {}", dim, i,
                          inputs[i].shape());
      const Size symbol = Size::symbol(name);
      const int64_t extent = inputs[i].size(dim).value();
      const auto known =
          std::ranges::find_if(bindings, [&](const auto& it) { return provably_equal(it.first, symbol); });
      if (known == bindings.end()) {
        bindings.emplace_back(symbol, extent);
      } else {
        require<ShapeError>(known->second == extent, "dynamic_shapes: the dimensions called {} have sizes {} and {}",
                            name, known->second, extent);
      }
      types[i].shape[dim < 0 ? dim + rank : dim] = symbol;
    }
  }
  return types;
}

/// A function recorded on parameters, with all that the record assumes.
struct Trace {
  Trace(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes);

  ir::Types types;
  /// The inputs, then the random key if `key_source` is set.
  ir::Values parameters;
  /// The outputs, then what to write to each of `written`.
  ir::Values results;
  ir::Values effects;
  KeySource key_source;
  std::vector<Place> written;

  std::vector<Guard> guards;
  std::vector<Assumption> assumptions;
  /// Where anything is written, layouts decide what aliases what.
  bool depends_on_layout = false;
  std::vector<Place> places;
};

Trace::Trace(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes) {
  // An input that escaped an earlier trace gets its memory now, in case it is written to.
  if (!is_tracing()) std::ranges::for_each(inputs, &Tensor::array);
  Bindings bindings;
  types = symbolic_types(inputs, dynamic_shapes, bindings);
  if (const GuardScope* outer = GuardScope::current()) bindings = join(std::move(bindings), outer->bindings());
  const GuardScope guard_scope(std::move(bindings));
  Recording recording(Recording::Purpose::compile);
  const Level level;

  Tensors arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    parameters.push_back(ir::parameter(types[i], std::string(kInputRole)));
    const ImplRef argument = make_base(parameters.back());
    argument->strides = inputs[i].is_contiguous() ? row_major_strides(types[i].shape) : inputs[i].strides();
    if (inputs[i].impl().base().memory) {
      argument->memory = memory_of(inputs[i].impl());
      recording.bind(*argument, parameters.back());
    }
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
  if (!written.empty()) {
    for (const auto& [owner, root] : recording.roots()) places.push_back(place_of(root));
  }
  depends_on_layout = recording.mark() > 0;
  for (const Array& captured : recording.inspected()) assumptions.push_back({captured, contiguous_copy(captured)});
  if (recording.key()) {
    parameters.push_back(recording.key());
    key_source = current_key_source();
  }
  guards = guard_scope.guards();
  // An argument that escapes is a parameter, not the memory of this call.
  for (const Tensor& argument : arguments) argument.impl().memory.reset();
}

/// Equal for two calls in which views and writes act alike: the inputs' strides, and how written memory overlaps.
Ints layout_signature(const Trace& trace, const Tensors& inputs) {
  const ArgumentArrays arguments(inputs);
  Ints signature;
  for (const Array& array : arguments.arrays()) {
    signature.push_back(array.is_contiguous() ? 1 : 0);
    if (!array.is_contiguous()) signature = join(std::move(signature), array.strides);
  }
  for (const Place& target : trace.written) {
    const Array& memory = target.in(arguments.arrays());
    for (size_t i = 0; i < trace.places.size(); ++i) {
      const Array& other = trace.places[i].in(arguments.arrays());
      if ((!target.input && !trace.places[i].input) || !may_overlap(memory, other)) continue;
      signature.insert(signature.end(), {static_cast<int64_t>(i), other.data.get() - memory.data.get()});
    }
    signature.push_back(-1);
  }
  return signature;
}

}  // namespace

struct Compiled::State {
  State(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes)
      : trace(function, inputs, dynamic_shapes),
        layout(trace.depends_on_layout ? layout_signature(trace, inputs) : Ints{}),
        program(trace.parameters, trace.results, trace.effects, cpu::Fusion::always) {}

  /// Whether the types and the guards on sizes hold, which is what memory safety rests on.
  bool fits(const Tensors& inputs, Bindings& bindings) const {
    return match(trace.types, inputs, bindings) &&
           std::ranges::all_of(trace.guards, [&](const Guard& guard) { return guard.holds(bindings); });
  }

  Bindings bind(const Tensors& inputs) const {
    Bindings bindings;
    if (!fits(inputs, bindings)) [[unlikely]] {
      fail<ValueError>("compile: the trace for {} does not hold for {}", describe(trace.types),
                       describe(types_of(inputs)));
    }
    return bindings;
  }

  Trace trace;
  Ints layout;
  cpu::Program program;
};

Compiled::Compiled(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes)
    : state_(std::make_shared<const State>(function, inputs, dynamic_shapes)) {}

bool Compiled::accepts(const Tensors& inputs) const {
  const Trace& trace = state_->trace;
  Bindings bindings;
  return state_->fits(inputs, bindings) && std::ranges::all_of(trace.assumptions, &Assumption::holds) &&
         (!trace.depends_on_layout || layout_signature(trace, inputs) == state_->layout);
}

Tensors Compiled::operator()(const Tensors& inputs) const {
  require<TraceError>(Recording::current() == nullptr,
                      "compile: a finished trace cannot run under another transform; call the function itself");
  const Trace& trace = state_->trace;
  const Bindings bindings = state_->bind(inputs);
  ArgumentArrays arguments(inputs);
  if (trace.key_source) arguments.add(draw_key(trace.key_source));
  std::vector<Array> arrays = state_->program.run(arguments.arrays(), bindings);

  const size_t count = arrays.size() - trace.written.size();
  for (size_t i = 0; i < trace.written.size(); ++i) {
    cpu::copy(trace.written[i].in(arguments.arrays()), arrays[count + i]);
  }
  Tensors outputs;
  outputs.reserve(count);
  for (size_t i = 0; i < count; ++i) outputs.emplace_back(std::move(arrays[i]));
  return outputs;
}

std::string Compiled::explain(const Tensors& inputs) const {
  const Trace& trace = state_->trace;
  const Bindings bindings = state_->bind(inputs);
  ArgumentArrays arguments(inputs);
  if (trace.key_source) arguments.add(draw_key([] { return 0; }));

  std::string report = text("inputs: {}\n", describe(trace.types));
  for (const Guard& guard : trace.guards) report += text("guard: {}\n", guard);
  for (const Assumption& assumption : trace.assumptions) {
    report += text("guard: a captured tensor of shape {} keeps its elements\n", assumption.captured.shape);
  }
  for (const Place& place : trace.written) {
    report += place.input ? text("writes: input {}\n", *place.input)
                          : text("writes: a captured tensor of shape {}\n", place.captured.shape);
  }
  return report + state_->program.explain(arguments.arrays(), bindings);
}

std::string trace(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes) {
  const Trace traced(function, inputs, dynamic_shapes);
  const ir::Graph body(traced.parameters, traced.results, traced.effects);
  // Captured tensors are further parameters.
  ir::Values parameters = traced.parameters;
  for (const ir::Node* node : body.nodes()) {
    if (node->is(ir::kCapture) || node->is(ir::kParameter)) parameters.push_back(node->output());
  }
  std::string listing = to_string(ir::Graph(std::move(parameters), traced.results, traced.effects));
  const size_t count = traced.results.size() - traced.written.size();
  for (size_t i = 0; i < traced.written.size(); ++i) {
    const std::optional<size_t> input = traced.written[i].input;
    listing += text("{}result {} is written to {}", listing.ends_with('\n') ? "" : "\n", count + i,
                    input ? text("input {}", *input) : "a captured tensor");
  }
  return listing;
}

Tensors functionalize(const Function& function, const Tensors& inputs, bool remove_views) {
  Transaction transaction;
  Tensors outputs;
  {
    const Level level;
    outputs = function(inputs);
    for (Tensor& output : outputs) {
      if (remove_views) output = Tensor(make_base(value_of(output)));
    }
  }
  transaction.finish(outputs);
  return outputs;
}

}  // namespace plait::flat
