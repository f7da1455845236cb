#include "plait/func/onnx.h"

#include <algorithm>

#include "core/axes.h"
#include "core/require.h"
#include "core/size_expression.h"
#include "func/shapes.h"
#include "func/trace.h"
#include "io/file.h"
#include "onnx/convert.h"
#include "tensor/recording.h"

namespace plait::flat {
namespace {

/// How many combinations of sizes are tried to show that a guard always holds.
constexpr int64_t kMostTrials = 1 << 14;
/// A captured table of integers up to this size is a constant, which the rewrites can see into. So is one
/// float64, which a runtime may round unless it is guarded against.
constexpr int64_t kLargestFoldedTable = 256;

/// Whether `guard` holds for all sizes in the ranges of `symbols`. False if there are too many to try.
bool always_holds(const Guard& guard, std::span<const Bindings::value_type> symbols, int64_t trials) {
  if (symbols.empty()) return guard.holds({});
  const Size symbol = symbols[0].first;
  const auto at = [&](int64_t extent) {
    return Guard{substitute(guard.left, {{symbol, extent}}), guard.relation,
                 substitute(guard.right, {{symbol, extent}})};
  };
  const Guard present = at(symbols[0].second.value());
  if (provably_equal({present.left, present.right}, {guard.left, guard.right})) {
    return always_holds(guard, symbols.subspan(1), trials);
  }
  const Interval range = bounds_of(symbol);
  if (range.high - range.low >= trials) return false;
  const auto count = static_cast<int64_t>(range.high - range.low + 1);
  for (int64_t i = 0; i < count; ++i) {
    if (!always_holds(at(static_cast<int64_t>(range.low) + i), symbols.subspan(1), trials / count)) return false;
  }
  return true;
}

void require_implied(const std::vector<Guard>& guards, const Bindings& bindings) {
  for (const Guard& guard : guards) {
    require<TraceError>(
        guard.stake == Guard::Stake::error || always_holds(guard, bindings, kMostTrials),
        "the trace holds only if {}{}, which the ranges in dynamic_shapes do not imply. Narrow them, or "
        "replace a branch on a size by where or cond",
        guard, guard.origin().empty() ? "" : text(" (from {})", guard.origin()));
  }
}

void require_names(const std::vector<std::string>& names, size_t count, std::string_view kind) {
  require<ValueError>(names.size() == count, "got {} names for {} {}s", names.size(), count, kind);
  require<ValueError>(std::ranges::none_of(names, &std::string::empty), "the name of an {} is empty", kind);
}

bool is_same_memory(const Array& a, const Array& b) {
  return a.data.get() == b.data.get() && a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides;
}

/// The values of a trace that become a model's inputs and initializers.
class Interface {
 public:
  Interface(const Trace& trace, const OnnxOptions& options) : options_(options), outputs_(options.output_names) {
    require_names(options.input_names, trace.types.size(), "input");
    require_names(outputs_, trace.results.size() - trace.written.size(), "output");
    for (size_t i = 0; i < trace.types.size(); ++i) add(trace.parameters[i], {options.input_names[i]});

    const ir::Nodes nodes = ir::Graph(trace.parameters, trace.results, trace.effects).nodes();
    for (const Place& place : trace.written) {
      if (!place.input)
        add(captured_in(nodes, place.captured), {name_of(place.captured, "state"), true, place.captured});
      outputs_.push_back("new_" + (place.input ? options.input_names[*place.input] : parameters_.back().name));
    }
    if (trace.key_source) add(trace.parameters.back(), {"random_key"});

    for (const ir::Node* node : nodes) {
      if (node->is(ir::kParameter))
        fail<TraceError>("a tensor's value is not available because it {}", (*node)[ir::attr::role]);
      if (!node->is(ir::kCapture) || std::ranges::count(values_, node->output()) > 0) continue;
      const Array& array = ir::captured_array(*node);
      if (array.numel() <= (is_integer(array.dtype) ? kLargestFoldedTable : array.dtype == float64 ? 1 : 0)) continue;
      add(node->output(), {name_of(array, "captured"), false, array});
    }
  }

  onnx::Model model_of(const Trace& trace) const {
    ir::Values leaves;
    for (const ir::Value& value : values_) leaves.push_back(ir::parameter(value.type()));
    ir::EffectScope scope;
    ir::Values results = ir::call({values_, trace.results, trace.effects}, leaves);
    return onnx::convert({std::move(leaves), std::move(results), scope.take()}, parameters_, outputs_);
  }

 private:
  void add(const ir::Value& value, onnx::Parameter parameter) {
    values_.push_back(value);
    parameters_.push_back(std::move(parameter));
  }

  /// The leaf among `nodes` that reads `array`, or a new one if it is only overwritten.
  static ir::Value captured_in(const ir::Nodes& nodes, const Array& array) {
    const auto found = std::ranges::find_if(nodes, [&](const ir::Node* node) {
      return node->is(ir::kCapture) && is_same_memory(ir::captured_array(*node), array);
    });
    return found == nodes.end() ? ir::capture(array) : (*found)->output();
  }

  std::string name_of(const Array& array, const std::string& kind) {
    for (const auto& [name, tensor] : options_.captured_names) {
      if (tensor.impl().memory && is_same_memory(*tensor.impl().memory, array)) return name;
    }
    return text("{}.{}", kind, unnamed_[kind]++);
  }

  const OnnxOptions& options_;
  ir::Values values_;
  std::vector<onnx::Parameter> parameters_;
  onnx::Names outputs_;
  std::unordered_map<std::string, int> unnamed_;
};

onnx::Model checked_model(const Trace& trace, const OnnxOptions& options) {
  const ErrorContext context("export_onnx");
  require<ValueError>(!trace.results.empty(), "the function neither returns nor writes to a tensor");
  require_implied(trace.guards, trace.bindings);
  const GuardScope conversion(trace.bindings);
  onnx::Model model = Interface(trace, options).model_of(trace);
  require_implied(conversion.guards(), trace.bindings);
  return model;
}

void save(const onnx::Model& model, const std::filesystem::path& path, bool external_data) {
  const std::string call = io::describe_call("export_onnx", path);
  const ErrorContext context(call);
  io::OutputFile file(path);
  std::optional<io::OutputFile> weights;
  std::optional<onnx::DataFile> data;
  if (external_data || onnx::needs_data_file(model)) {
    weights.emplace(path.native() + ".data");
    data = {path.filename().native() + ".data", [&](std::string_view bytes) { weights->write(bytes); }};
  }
  file.write(encode(model, std::move(data)));
  if (weights) weights->commit();
  file.commit();
}

}  // namespace

void export_onnx(const Function& function, const Tensors& inputs, const std::string& path,
                 const DynamicShapes& dynamic_shapes, const std::function<OnnxOptions()>& options) {
  require<TraceError>(!in_transform(), "export_onnx: cannot be called inside a transform");
  DynamicShapes symbols = dynamic_shapes;
  Trace trace(function, inputs, symbols);
  while (use_leeway(symbols, trace.guards)) trace = Trace(function, inputs, symbols);
  const OnnxOptions chosen = options();

  save(checked_model(trace, chosen), path, chosen.external_data);
}

}  // namespace plait::flat
