#include <algorithm>

#include "core/axes.h"
#include "core/size_expression.h"
#include "cpu/program.h"
#include "func/shapes.h"
#include "func/signature.h"
#include "func/trace.h"
#include "plait/core/debug.h"
#include "plait/func/flat.h"
#include "tensor/argument_arrays.h"
#include "tensor/operation.h"
#include "tensor/overlap.h"
#include "tensor/random.h"
#include "tensor/recording.h"
#include "tensor/watched.h"

namespace plait::flat {
namespace {

/// The factor between two sizes from which a plan for the smaller would not serve the larger.
constexpr int64_t kMuchLarger = 8;

/// Equal for two calls in which views and writes act alike: the inputs' strides, and how written memory overlaps.
Ints layout_signature(const Trace& trace, std::span<const Array> inputs) {
  Ints signature;
  for (const Array& array : inputs) {
    signature.push_back(array.is_contiguous() ? 1 : 0);
    if (!array.is_contiguous()) signature = join(std::move(signature), array.strides);
  }
  for (const Place& target : trace.written) {
    const Array& memory = target.in(inputs);
    for (size_t i = 0; i < trace.places.size(); ++i) {
      const Array& other = trace.places[i].in(inputs);
      if (target.input == trace.places[i].input || !may_overlap(memory, other)) continue;
      signature.insert(signature.end(), {static_cast<int64_t>(i), other.data.get() - memory.data.get()});
    }
    signature.push_back(-1);
  }
  return signature;
}

cpu::Program program_of(const Trace& trace) {
  // Rebuilding a node checks its shapes again, which may hold only under the trace's guards.
  const GuardScope scope(trace.bindings);
  return {trace.parameters, trace.results, trace.effects, cpu::Fusion::always};
}

}  // namespace

struct Compiled::State {
  State(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes)
      : trace(function, inputs, dynamic_shapes),
        layout(trace.depends_on_layout ? layout_signature(trace, ArgumentArrays(inputs).arrays()) : Ints{}),
        program(program_of(trace)) {}

  std::vector<Array> run(std::span<const Array> arguments, const Bindings& bindings,
                         std::span<const Array> destinations) const {
    if (!is_watched) [[likely]]
      return program.run(arguments, bindings, destinations);
    std::vector<Array> results =
        run_watched(ir::substitute(ir::Graph(trace.parameters, trace.results, trace.effects), bindings), arguments);
    cpu::write_back(results, destinations);
    return results;
  }

  /// Whether the types and the guards on sizes hold, which is what memory safety rests on.
  bool fits(std::span<const Array> inputs, Bindings& bindings) const {
    return match(trace.types, inputs, bindings) &&
           std::ranges::all_of(trace.guards, [&](const Guard& guard) { return guard.holds(bindings); });
  }

  Bindings bind(std::span<const Array> inputs) const {
    Bindings bindings;
    if (!fits(inputs, bindings)) [[unlikely]] {
      ir::Types given;
      for (const Array& input : inputs) given.push_back({input.dtype, to_shape(input.shape)});
      fail<ValueError>("compile: the trace for {} does not hold for {}", describe(trace.types), describe(given));
    }
    return bindings;
  }

  Trace trace;
  Ints layout;
  cpu::Program program;
  bool is_watched = ir::any_watched(trace.results);
  bool was_debugging_nans = is_debugging_nans();
};

Compiled::Compiled(const Function& function, const Tensors& inputs, const DynamicShapes& dynamic_shapes)
    : state_(std::make_shared<const State>(function, inputs, dynamic_shapes)) {}

bool Compiled::accepts(const Tensors& inputs) const {
  return accepts_arrays(ArgumentArrays(inputs).arrays()) &&
         (!reads_offsets() ||
          std::ranges::equal(inputs, state_->trace.offsets, std::equal_to(), &Tensor::storage_offset));
}

bool Compiled::reads_offsets() const { return !state_->trace.offsets.empty(); }

bool Compiled::accepts_arrays(std::span<const Array> inputs) const {
  const Trace& trace = state_->trace;
  Bindings bindings;
  return state_->was_debugging_nans == is_debugging_nans() && state_->fits(inputs, bindings) &&
         std::ranges::all_of(trace.assumptions, &Assumption::holds) &&
         (!trace.depends_on_layout || layout_signature(trace, inputs) == state_->layout);
}

Tensors Compiled::operator()(const Tensors& inputs) const {
  require<TraceError>(Recording::current() == nullptr,
                      "compile: a finished trace cannot run under another transform; call the function itself");
  std::vector<Array> arrays = run(ArgumentArrays(inputs).arrays());
  Tensors outputs;
  outputs.reserve(arrays.size());
  for (Array& array : arrays) outputs.emplace_back(std::move(array));
  return outputs;
}

std::vector<Array> Compiled::run(std::span<const Array> inputs) const {
  const Trace& trace = state_->trace;
  const Bindings bindings = state_->bind(inputs);
  std::vector<Array> destinations;
  destinations.reserve(trace.written.size());
  for (const Place& target : trace.written) require_writable(destinations.emplace_back(target.in(inputs)));
  std::vector<Array> with_key;
  if (trace.key_source) {
    with_key.assign(inputs.begin(), inputs.end());
    with_key.push_back(draw_key(trace.key_source));
  }
  return state_->run(trace.key_source ? with_key : inputs, bindings, destinations);
}

std::string Compiled::explain(const Tensors& inputs) const {
  const Trace& trace = state_->trace;
  ArgumentArrays arguments(inputs);
  const Bindings bindings = state_->bind(arguments.arrays());
  if (trace.key_source) arguments.add(draw_key([] { return 0; }));

  std::string report = text("inputs: {}\n", describe(trace.types));
  for (const auto& [symbol, extent] : bindings) {
    const Interval range = bounds_of(symbol);
    const bool is_bounded = range.high < std::numeric_limits<int64_t>::max();
    report += text("symbol: {} <= {}{}, now {}\n", static_cast<int64_t>(range.low), symbol,
                   is_bounded ? text(" <= {}", static_cast<int64_t>(range.high)) : "", extent);
  }
  for (const Guard& guard : trace.guards) {
    report += text("guard: {}{}\n", guard, guard.origin().empty() ? "" : ", from " + guard.origin());
  }
  for (const Assumption& assumption : trace.assumptions) {
    report += text("guard: a captured tensor of shape {} keeps its elements\n", assumption.captured.shape);
  }
  if (reads_offsets()) report += text("guard: the inputs keep the storage offsets {}\n", trace.offsets);
  for (const Place& place : trace.written) {
    report += place.input ? text("writes: input {}\n", *place.input)
                          : text("writes: a captured tensor of shape {}\n", place.captured.shape);
  }
  return report + state_->program.explain(arguments.arrays(), bindings);
}

DynamicShapes Compiled::varying_sizes(const std::vector<Compiled>& earlier, const Tensors& inputs) {
  std::vector<ir::Types> signatures;
  for (const Compiled& each : earlier) signatures.push_back(each.state_->trace.types);
  return flat::varying_sizes(std::move(signatures), types_of(inputs));
}

void Compiled::anticipate(const Compiled& earlier) const {
  const Trace& trace = state_->trace;
  if (trace.bindings.empty() || !earlier.state_->trace.bindings.empty() || state_->is_watched) return;
  std::vector<Array> arguments;
  for (const ir::Type& type : earlier.state_->trace.types) {
    const Ints shape = to_ints(type.shape);
    arguments.push_back({nullptr, type.dtype, shape, contiguous_strides(shape)});
  }
  Bindings bindings;
  const auto is_much_larger = [&](const auto& binding) {
    return binding.second > kMuchLarger * substitute(binding.first, trace.bindings);
  };
  if (!state_->fits(arguments, bindings) || !std::ranges::all_of(bindings, is_much_larger)) return;
  if (trace.key_source) arguments.push_back({nullptr, int64});
  state_->program.anticipate(arguments, bindings);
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
