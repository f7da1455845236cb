#include "onnx/convert.h"

#include <algorithm>
#include <unordered_set>

#include "core/require.h"
#include "cpu/program.h"
#include "onnx/decompose.h"
#include "onnx/lower.h"
#include "primitives/effects.h"
#include "primitives/fft.h"
#include "primitives/linalg.h"
#include "rewrite/optimize.h"
#include "rewrite/settle_sizes.h"
#include "transforms/control_flow.h"
#include "transforms/custom_call.h"

namespace plait::onnx {
namespace {

/// Drops the checks, and throws for any other effect.
ir::Graph without_effects(const ir::Graph& graph) {
  const ir::Graph rebuilt = ir::rebuild(graph, [](const ir::Node& node, ir::Values inputs) {
    require<NotImplementedError>(!node.is(ir::kHostCall), "ONNX cannot express {}, a callback into the host",
                                 node.primitive().name);
    if (!ir::is_control_flow(node)) return ir::reapply(node, std::move(inputs));
    const auto body = std::make_shared<const ir::Graph>(without_effects(*node[ir::attr::body]));
    return ir::apply_all(node.primitive(), std::move(inputs), node.attributes().with(ir::attr::body(body)));
  });
  return {rebuilt.parameters(), rebuilt.results()};
}

void require_real(const ir::Graph& graph) {
  const auto is_complex_value = [](const ir::Type& type) { return is_complex(type.dtype); };
  const ir::Node* culprit = nullptr;
  for (const ir::Node* node : graph.nodes()) {
    if (ir::is_control_flow(*node)) require_real(*(*node)[ir::attr::body]);
    // These two say more than the conversion that leads up to them.
    const bool is_telling = node->is(ir::kEig) || node->is(ir::kFourierTransform);
    if (is_telling || (!culprit && std::ranges::any_of(node->types(), is_complex_value))) culprit = node;
  }
  if (culprit)
    fail<NotImplementedError>("{} gives complex numbers, on which ONNX has no arithmetic", culprit->primitive().name);
}

void collect_reads(const Graph& graph, std::unordered_set<Name>& names) {
  for (const Port& input : graph.inputs) names.insert(input.name);
  for (const Node& node : graph.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    for (const Attribute& attribute : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute.value)) collect_reads(**body, names);
    }
  }
}

/// A runtime warns of each, and an operator such as `Relu` leaves its constant behind.
void drop_unread_initializers(Model& model) {
  std::unordered_set<Name> read;
  collect_reads(model.graph, read);
  std::erase_if(model.initializers, [&](const Initializer& each) { return !read.contains(each.name); });
}

}  // namespace

ir::Graph optimized(const ir::Graph& graph, bool unrolls) {
  // A model keeps every named dimension, so sizes that only a guard makes equal cannot be merged for the rewrites.
  if (!rewrite::is_settled(graph)) return ir::prune_control_flow(graph);
  const auto rewritten = [&](const ir::Graph& each, int64_t /*steps*/ = 1) {
    const auto fold = [](const ir::Values& values) { return cpu::evaluate(values, {}, cpu::Fusion::never); };

    return rewrite::optimize(each, fold, rewrite::Shortcuts::unchecked_products, /*steps=*/unrolls ? 1 : 0);
  };
  return ir::rewrite_bodies(rewritten(ir::prune_control_flow(graph)), rewritten);
}

Model convert(const ir::Graph& graph, const std::vector<Parameter>& parameters, const Names& output_names) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    require<NotImplementedError>(!is_complex(graph.parameters()[i].dtype()),
                                 "{} holds complex numbers, on which ONNX has no arithmetic", parameters[i].name);
  }
  const ir::Graph simple = optimized(without_effects(ir::inline_calls(graph)), /*unrolls=*/true);
  require_real(simple);
  const ir::Graph ready = decompose(simple);

  Model model;
  Builder builder(model);
  // The user's names come first, so that no other can take them.
  Names arguments;
  Names outputs;
  for (const Parameter& parameter : parameters) arguments.push_back(builder.unique(parameter.name));
  for (const Name& name : output_names) outputs.push_back(builder.unique(name));

  const ir::ValueMap<int> uses = ir::count_uses(ready);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const ir::Value& value = ready.parameters()[i];
    const auto use = uses.find(value.id());
    if (!parameters[i].is_input && (use == uses.end() || use->second == 0)) continue;
    if (parameters[i].is_input) builder.add_input({arguments[i], value.type()});
    if (parameters[i].value) builder.add_initializer(arguments[i], *parameters[i].value);
    if (carrier_of(value.dtype()) != value.dtype())
      arguments[i] = builder.cast(arguments[i], carrier_of(value.dtype()));
  }
  const Names results = lower(ready, arguments, builder);
  for (size_t i = 0; i < results.size(); ++i) {
    const ir::Type& type = graph.results()[i].type();
    const Name result = carrier_of(type.dtype) == type.dtype ? results[i] : builder.cast(results[i], type.dtype);
    builder.add({"Identity", {result}, {outputs[i]}});
    builder.add_output({outputs[i], type});
  }
  drop_unread_initializers(model);
  return model;
}

}  // namespace plait::onnx
