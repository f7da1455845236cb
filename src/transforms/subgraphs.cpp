#include "transforms/subgraphs.h"

#include <cstring>

#include "primitives/builder.h"
#include "primitives/rules.h"
#include "transforms/control_flow.h"
#include "transforms/custom_call.h"

namespace plait::ir {
namespace {

/// `values`, with derivatives only if `active` holds: for a node that does not pass the masks of cotangents on.
Values guarded(Values values, const Value& active) {
  for (Value& value : values) {
    if (is_inexact(value.dtype()) && !value.node().is_constant()) value = where(active, value, detach(value));
  }
  return values;
}

Values masked_host_call(const Node& node, const Values& inputs, const Value& active) {
  auto inner = std::static_pointer_cast<const HostFunction>(node[attr::function]);
  auto function = std::make_shared<HostFunction>();
  function->results = inner->results;
  function->run = [inner](const std::vector<Array>& arguments, const std::vector<Array>& outputs) {
    if (*arguments[0].as<bool>()) return inner->run(part(arguments, 1), outputs);
    for (const Array& output : outputs) std::memset(output.data.get(), 0, output.numel() * itemsize(output.dtype));
  };
  return apply_all(kHostCall, inserted(inputs, 0, broadcast_to(active, node[attr::shape])),
                   node.attributes().with(attr::function(function)));
}

/// Its rules are traced later, so they take `active` as a last input and mask themselves.
Values masked_custom_call(const Node& node, const Values& inputs, const Value& active) {
  auto [rules, arity] = rules_of_call(node);
  if (rules.jvp) {
    rules.jvp = [rule = rules.jvp](const Values& in, const Values& out, const Values& tangents) {
      const int64_t last = std::ssize(in) - 1;
      return when(in[last], [&] { return rule(part(in, 0, last), out, part(tangents, 0, last)); });
    };
  }
  if (rules.backward) {
    rules.backward = [rule = rules.backward](const Values& in, const Values& out, const Values& cotangents) {
      const int64_t last = std::ssize(in) - 1;
      return join(when(in[last], [&] { return rule(part(in, 0, last), out, cotangents); }), {Value()});
    };
  }
  auto body = [&](const Values& in) {
    return call_masked(*node[attr::body], join(part(in, 0, arity), part(inputs, arity)), in.back());
  };
  return custom_call(body, join(part(inputs, 0, arity), {active}), rules);
}

Values masked_scan(const Node& node, const Values& inputs, const Value& active) {
  const int64_t carries = carry_count(node);
  const int64_t varying = carries + sequence_count(node);
  auto step = [&](const Values& arguments) {
    return call_masked(*node[attr::body], join(arguments, part(inputs, varying)), active);
  };
  return scan(step, part(inputs, 0, carries), part(inputs, carries, varying), node[attr::size], node[attr::reverse]);
}

}  // namespace

Function as_function(const GraphRef& graph) {
  return [graph](const Values& arguments) { return call(*graph, arguments); };
}

Values recompute(const Graph& body, const Values& arguments) {
  return call(Graph(body.parameters(), body.results()), arguments);
}

Values with_variables(Values values, const Ints& positions) {
  for (int64_t i : positions) values[i] = variable(values[i]);
  return values;
}

Values call_masked(const Graph& graph, const Values& arguments, const Value& active) {
  return call(graph, arguments, [&](const Node& node, Values inputs) {
    if (node.is(kHostCall)) return masked_host_call(node, inputs, active);
    if (node.is(kCustomCall)) return masked_custom_call(node, guarded(inputs, active), active);
    if (node.is(kScan)) return masked_scan(node, guarded(inputs, active), active);
    if (node.is(kCheck)) inputs[0] = inputs[0] | ~active;
    if (node.is(kWhen) || node.is(kWhile)) inputs[0] = inputs[0] & active;
    return reapply(node, std::move(inputs));
  });
}

Value as_predicate(std::string_view name, const Value& condition) {
  require<TypeError>(condition.dtype() == bool_, "{}: expected a bool predicate, but got {}", name, condition.dtype());
  require<ShapeError>(numel(condition.shape()) == 1,
                      "{}: expected a predicate with one element, but got shape {}. Reduce it with any() or all(), or "
                      "choose for each element with where",
                      name, condition.shape());
  return reshape(condition, {});
}

void require_same_types(const Values& values, const Values& expected, std::string_view mismatch) {
  require<ValueError>(values.size() == expected.size(), "{} in their number of tensors: {} and {}", mismatch,
                      expected.size(), values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    require<TypeError>(values[i].dtype() == expected[i].dtype(), "{} in the dtype of tensor {}: {} and {}", mismatch, i,
                       expected[i].dtype(), values[i].dtype());
    require<ShapeError>(values[i].shape() == expected[i].shape(), "{} in the shape of tensor {}: {} and {}", mismatch,
                        i, expected[i].shape(), values[i].shape());
  }
}

}  // namespace plait::ir
