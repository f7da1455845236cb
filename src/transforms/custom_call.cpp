#include "transforms/custom_call.h"

#include <algorithm>

#include "primitives/elementwise_family.h"
#include "transforms/batch.h"
#include "transforms/linear_maps.h"
#include "transforms/subgraphs.h"

namespace plait::ir {
namespace {

using Rule = decltype(CustomRules::jvp);

struct HeldRules : Opaque {
  HeldRules(CustomRules rules, int64_t arity) : rules(std::move(rules)), arity(arity) {}
  CustomRules rules;
  /// The rules see this many inputs. The node's others are what its body captured.
  int64_t arity;
};

constexpr Key<std::string> kName{"name"};
constexpr Key<OpaqueRef> kRules{"rules"};

const HeldRules& rules_of(const Node& node) { return static_cast<const HeldRules&>(*node[kRules]); }

Values make_call(const Closure& body, const Values& inputs, CustomRules rules, int64_t arity) {
  Attribute name = kName(rules.name);
  return apply_all(kCustomCall, join(inputs, body.captured),
                   {name, attr::body(body.graph), kRules(std::make_shared<HeldRules>(std::move(rules), arity))});
}

/// What a rule gave, as one derivative of the right type for each of `primals`.
Values conformed(Values derivatives, const Values& primals, std::string_view name, std::string_view rule) {
  require<ValueError>(derivatives.size() == primals.size(), "the {} rule of {} has to give {} results, but gave {}",
                      rule, name, primals.size(), derivatives.size());
  for (size_t i = 0; i < primals.size(); ++i) {
    if (!is_inexact(primals[i].dtype())) derivatives[i] = {};
    if (!derivatives[i]) continue;
    require<ShapeError>(derivatives[i].shape() == primals[i].shape(),
                        "result {} of the {} rule of {} has to have shape {}, but has {}", i, rule, name,
                        primals[i].shape(), derivatives[i].shape());
    derivatives[i] = convert(derivatives[i], primals[i].dtype());
  }
  return derivatives;
}

/// `rules`, checking their results.
CustomRules checked(CustomRules rules) {
  if (rules.jvp) {
    rules.jvp = [name = rules.name, rule = rules.jvp](const Values& inputs, const Values& outputs, const Values& t) {
      return conformed(rule(inputs, outputs, t), outputs, name, "jvp");
    };
  }
  if (rules.backward) {
    rules.backward = [name = rules.name, rule = rules.backward](const Values& inputs, const Values& outputs,
                                                                const Values& cotangents) {
      return conformed(rule(inputs, outputs, cotangents), inputs, name, "backward");
    };
  }
  return rules;
}

/// `rule` for each example. The outputs all have the batch axis, and so have all the results.
Values apply_per_example(const Rule& rule, const Values& inputs, const Flags& inputs_batched, const Values& outputs,
                         const Values& seeds, const Flags& seeds_batched) {
  auto one_example = [&](const Values& all) {
    const int64_t first_output = std::ssize(inputs);
    const int64_t first_seed = first_output + std::ssize(outputs);
    return rule(part(all, 0, first_output), part(all, first_output, first_seed), part(all, first_seed));
  };
  return batch_all(one_example, join(join(inputs, outputs), seeds),
                   join(join(inputs_batched, Flags(outputs.size(), true)), seeds_batched), outputs[0].shape()[0]);
}

CustomRules batched_rules(const CustomRules& rules, const Flags& batched) {
  CustomRules result{.name = rules.name};
  if (rules.jvp) {
    result.jvp = [rule = rules.jvp, batched](const Values& inputs, const Values& outputs, const Values& tangents) {
      return apply_per_example(rule, inputs, batched, outputs, tangents, batched);
    };
  }
  if (rules.backward) {
    result.backward = [rule = rules.backward, batched](const Values& inputs, const Values& outputs,
                                                       const Values& cotangents) {
      Values gradients = apply_per_example(rule, inputs, batched, outputs, cotangents, Flags(outputs.size(), true));
      for (size_t i = 0; i < gradients.size(); ++i) {
        if (gradients[i] && !batched[i]) gradients[i] = sum(gradients[i], {0});
      }
      return gradients;
    };
  }
  return result;
}

Tangents pull_back_by_rule(const Node& node, const Tangents& cotangents, const Flags& /*wanted*/) {
  const HeldRules& held = rules_of(node);
  Tangents results =
      from_gradients(held.rules.backward(part(node.inputs(), 0, held.arity), node.outputs(), to_gradients(cotangents)));
  results.resize(node.inputs().size());
  return results;
}

Tangents differentiate_call(const Node& node, const Tangents& tangents, Mode mode) {
  const HeldRules& held = rules_of(node);
  const CustomRules& rules = held.rules;
  require<TraceError>(std::all_of(tangents.begin() + held.arity, tangents.end(), std::mem_fn(&Tangent::is_zero)),
                      "{} uses a differentiated tensor that is not among its arguments, so its rules cannot cover it. "
                      "Pass the tensor as an argument, or detach it",
                      rules.name);
  if (mode == Mode::reverse && rules.backward) return tangents_by_pullback(node, tangents, pull_back_by_rule);
  require<NotImplementedError>(static_cast<bool>(rules.jvp), "{} has no {}", rules.name,
                               mode == Mode::forward ? "jvp rule, which forward mode needs"
                                                     : "backward or jvp rule, one of which reverse mode needs");
  Values seeds;
  for (int64_t i = 0; i < held.arity; ++i) seeds.push_back(dense(tangents[i]));
  return as_tangents(rules.jvp(part(node.inputs(), 0, held.arity), node.outputs(), seeds));
}

/// For a call that a jvp rule makes on its tangents. Its own jvp rule may do just that, so the body is transposed.
Tangents transpose_call(const Node& node, const Tangents& cotangents, const Flags& linear) {
  if (rules_of(node).rules.backward) return transpose_by_derivative(node, cotangents, linear);
  Ints positions = flagged(linear);
  auto body = [&](const Values& tangents) {
    return call(*node[attr::body], placed(node.inputs(), positions, tangents));
  };
  return placed(Tangents(linear.size()), positions,
                apply_transposed(types_of(pick(node.inputs(), positions)), body, cotangents));
}

Values batch_call(const Node& node, const Values& inputs, const Flags& batched, Size size) {
  const HeldRules& held = rules_of(node);
  Closure body = trace(types_of(inputs), [&](const Values& arguments) {
    return batch_all(as_function(node[attr::body]), arguments, batched, size);
  });
  return make_call(body, inputs, batched_rules(held.rules, part(batched, 0, held.arity)), held.arity);
}

bool holds_subgraph(const Node& node) {
  return std::ranges::any_of(node.attributes().items(),
                             [](const Attribute& item) { return std::holds_alternative<GraphRef>(item.value); });
}

Values inline_node(const Node& node, Values inputs) {
  if (node.is(kStopReverse)) return inputs;
  if (node.is(kCustomCall)) return call(*node[attr::body], inputs, inline_node);
  if (!holds_subgraph(node)) return reapply(node, std::move(inputs));
  Attributes attributes = node.attributes();
  for (const Attribute& item : node.attributes().items()) {
    if (const auto* graph = std::get_if<GraphRef>(&item.value)) {
      attributes = attributes.with({item.name, std::make_shared<const Graph>(inline_calls(**graph))});
    }
  }
  return apply_all(node.primitive(), std::move(inputs), std::move(attributes));
}

}  // namespace

constinit const Primitive kCustomCall{
    .name = "custom_call",
    .infer = [](const Values&, const Attributes& a) { return types_of(a[attr::body]->results()); },
    .jvp = differentiate_call,
    .transpose = transpose_call,
    .batch = batch_call,
};

Values custom_call(const Function& body, const Values& inputs, CustomRules rules) {
  return make_call(trace(types_of(inputs), body), inputs, checked(std::move(rules)), std::ssize(inputs));
}

std::pair<CustomRules, int64_t> rules_of_call(const Node& node) { return {rules_of(node).rules, rules_of(node).arity}; }

// Reverse mode never reaches the jvp rule. Forward mode stops the tangent as well, for a reverse mode around it.
constinit const Primitive kStopReverse =
    linear("stop_reverse", same_type<Domain::any>, [](const Value& ct, DType) { return stop_reverse(ct); });

Value stop_reverse(const Value& x) { return is_inexact(x.dtype()) ? apply(kStopReverse, {x}) : x; }

bool may_have_calls(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(),
                             [](const Node* node) { return node->is(kStopReverse) || holds_subgraph(*node); });
}

Graph inline_calls(const Graph& graph) { return may_have_calls(graph) ? rebuild(graph, inline_node) : graph; }

}  // namespace plait::ir
