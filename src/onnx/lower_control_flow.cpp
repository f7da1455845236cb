// Branches and loops as If, Scan and Loop. A subgraph reads what it does not carry from the graph around it.

#include "core/axes.h"
#include "onnx/lower.h"
#include "primitives/constants.h"
#include "transforms/control_flow.h"

namespace plait::onnx {
namespace {

namespace attr = ir::attr;

/// Adds nodes to a subgraph, given the names of its inputs, and gives its results.
using Body = std::function<Names(Builder&, const Names&)>;

std::shared_ptr<const Graph> subgraph(const Builder& outer, const ir::Types& inputs, const ir::Types& outputs,
                                      const Body& body) {
  const auto graph = std::make_shared<Graph>();
  Builder builder(*graph, outer);
  const auto port = [](const Name& name, const ir::Type& type) {
    return Port{name, {carrier_of(type.dtype), type.shape}};
  };
  Names arguments;
  for (const ir::Type& type : inputs)
    graph->inputs.push_back(port(arguments.emplace_back(builder.unique("argument")), type));
  const Names results = body(builder, arguments);
  // An output has to be made in the subgraph, and be named once.
  for (size_t i = 0; i < results.size(); ++i)
    builder.add_output(port(builder.op("Identity", {results[i]}), outputs[i]));
  return graph;
}

/// What `taken` gives if `predicate` holds; otherwise `first`, and zeros for the rest of `types`.
Names branch(Builder& builder, const Name& predicate, const ir::Types& types, const Body& taken,
             const Names& first = {}) {
  const Body skipped = [&](Builder& inner, const Names&) {
    ir::Values rest;
    for (const ir::Type& type : part(types, std::ssize(first))) rest.push_back(ir::zeros(type));
    return join(first, lower({{}, rest}, {}, inner));
  };
  return builder.ops(
      "If", {predicate},
      {{"then_branch", subgraph(builder, {}, types, taken)}, {"else_branch", subgraph(builder, {}, types, skipped)}},
      types.size());
}

Names scan(const ir::Node& node, const Names& inputs, Builder& builder) {
  const ir::Graph& body = *node[attr::body];
  const int64_t varying = ir::carry_count(node) + ir::sequence_count(node);
  Names operands = part(inputs, 0, varying);
  ir::Types types = part(types_of(body.parameters()), 0, varying);
  if (ir::sequence_count(node) == 0) {
    // `Scan` takes its length from a sequence.
    operands.push_back(lower({{}, {ir::iota(node[attr::size])}}, {}, builder)[0]);
    types.push_back({int64, {}});
  }
  const Body step = [&](Builder& inner, const Names& in) {
    return lower(body, join(part(in, 0, varying), part(inputs, varying)), inner);
  };
  const int64_t sequences = std::ssize(operands) - ir::carry_count(node);
  const int64_t stacked = std::ssize(node.types()) - ir::carry_count(node);
  Attributes attributes{{"body", subgraph(builder, types, types_of(body.results()), step)},
                        {"num_scan_inputs", sequences}};
  if (node[attr::reverse]) attributes.push_back({"scan_input_directions", Ints(sequences, 1)});
  if (node[attr::reverse] && stacked > 0) attributes.push_back({"scan_output_directions", Ints(stacked, 1)});
  return builder.ops("Scan", operands, attributes, node.types().size());
}

Names loop(const ir::Node& node, const Names& inputs, Builder& builder) {
  const int64_t carries = ir::carry_count(node);
  const ir::Type condition{bool_, {}};
  // Before the carries, the body takes the turn's number and the condition, and gives the next condition.
  const Body step = [&](Builder& inner, const Names& in) {
    const Names next = lower(*node[attr::body], join(part(in, 2), part(inputs, carries)), inner);
    return join({next[0]}, next);
  };
  const auto body =
      subgraph(builder, join({{int64, {}}, condition}, node.types()), join({condition}, node.types()), step);
  return builder.ops("Loop", join({"", inputs[0]}, part(inputs, 0, carries)), {{"body", body}}, carries);
}

}  // namespace

Names lower_control_flow(const ir::Node& node, const Names& inputs, Builder& builder) {
  if (node.is(ir::kWhile)) return loop(node, inputs, builder);
  if (node.is(ir::kWhen)) {
    return branch(builder, inputs[0], node.types(),
                  [&](Builder& inner, const Names&) { return lower(*node[attr::body], inputs, inner); });
  }
  if (provably_less(0, node[attr::size])) return scan(node, inputs, builder);
  // ONNX Runtime's `Scan` needs a first step to learn its shapes from.
  return branch(
      builder, builder.op("Greater", {builder.size(node[attr::size]), builder.size(0)}), node.types(),
      [&](Builder& inner, const Names&) { return scan(node, inputs, inner); }, part(inputs, 0, ir::carry_count(node)));
}

}  // namespace plait::onnx
