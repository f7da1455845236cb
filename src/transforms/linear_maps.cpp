#include "transforms/linear_maps.h"

#include <algorithm>

#include "ir/value_table.h"
#include "primitives/builder.h"
#include "primitives/rules.h"
#include "primitives/tangent.h"
#include "transforms/custom_call.h"

namespace plait::ir {
namespace {

/// Tangents or cotangents by value. One that was never added to is a symbolic zero.
class TangentTable {
 public:
  TangentTable(size_t leaves, const Nodes& nodes) : table_(leaves, nodes) {}

  Tangent at(int64_t id) const {
    const Tangent* known = table_.find(id);
    return known != nullptr ? *known : Tangent{};
  }

  Tangents at(const Values& values) const {
    Tangents tangents;
    tangents.reserve(values.size());
    for (const Value& value : values) tangents.push_back(at(value.id()));
    return tangents;
  }

  void add(const Value& value, const Tangent& term) {
    if (!term.is_zero() && is_inexact(value.dtype())) table_.set(value.id(), at(value.id()) + term);
  }

 private:
  ValueTable<Tangent> table_;
};

/// The values that depend on `sources`, given the nodes that do.
ValueTable<bool> dependents(const Values& sources, const Nodes& nodes) {
  ValueTable<bool> ids(sources.size(), nodes);
  for (const Value& source : sources) ids.set(source.id(), true);
  for (const Node* node : nodes) {
    for (int64_t i = 0; i < std::ssize(node->types()); ++i) ids.set(node->id() + i, true);
  }
  return ids;
}

/// The nodes through which a derivative can pass from `inputs` to `outputs`, in program order. A node behind a
/// comparison or a `detach` is not among them, so it needs no rule.
Nodes differentiable_path(const Values& inputs, const Values& outputs, Mode mode) {
  Nodes nodes = nodes_between(inputs, outputs);
  size_t uses = outputs.size();
  for (const Node* node : nodes) uses += node->inputs().size();
  ValueTable<bool> wanted(uses);
  auto want = [&](const Values& values) {
    for (const Value& value : values) {
      if (is_inexact(value.dtype())) wanted.set(value.node().id(), true);
    }
  };

  Nodes path;
  want(outputs);
  for (const Node* node : Nodes(nodes.rbegin(), nodes.rend())) {
    bool stops = node->primitive().jvp == nullptr || (mode == Mode::reverse && node->is(kStopReverse));
    if (stops || wanted.find(node->id()) == nullptr) continue;
    path.push_back(node);
    want(node->inputs());
  }
  std::reverse(path.begin(), path.end());
  return path;
}

bool all_zero(const Tangents& tangents) { return std::ranges::all_of(tangents, &Tangent::is_zero); }

/// The cotangents of `parameters`, in which `results` are linear.
Tangents transpose_nodes(const Values& parameters, const Values& results, const Tangents& cotangents) {
  Nodes nodes = nodes_between(parameters, results);
  ValueTable<bool> is_linear = dependents(parameters, nodes);
  TangentTable table(parameters.size(), nodes);
  for (size_t i = 0; i < results.size(); ++i) {
    if (is_linear.find(results[i].id()) != nullptr) table.add(results[i], cotangents[i]);
  }

  for (const Node* node : Nodes(nodes.rbegin(), nodes.rend())) {
    Tangents incoming;
    for (int64_t i = 0; i < std::ssize(node->types()); ++i) incoming.push_back(table.at(node->id() + i));
    if (all_zero(incoming)) continue;

    Flags linear;
    for (const Value& input : node->inputs()) {
      linear.push_back(is_linear.find(input.id()) != nullptr);
      require_linear(!linear.back() || is_inexact(input.dtype()), *node);
    }
    require_linear(node->primitive().transpose != nullptr, *node);
    const OriginScope origin(node->origin(), OriginScope::Role::derivative);
    Tangents outgoing = node->primitive().transpose(*node, incoming, linear);
    for (size_t i = 0; i < linear.size(); ++i) {
      if (linear[i]) table.add(node->inputs()[i], outgoing[i]);
    }
  }
  return table.at(parameters);
}

/// Passes on the effects that do not depend on `parameters`. The others belong to a map that is never run.
void keep_independent(const Values& effects, const Values& parameters) {
  if (effects.empty()) return;
  ValueTable<bool> dependent = dependents(parameters, nodes_between(parameters, effects));
  for (const Value& effect : effects) {
    if (dependent.find(effect.id()) == nullptr) EffectScope::record(effect);
  }
}

struct PendingPullback : Opaque {
  Value primal;
  Flags wanted;
  Pullback pullback;
};
constexpr Key<OpaqueRef> kPending{"pullback"};

const PendingPullback& pending_in(const Attributes& attributes) {
  return static_cast<const PendingPullback&>(*attributes[kPending]);
}

/// It lives only between linearization and transposition, so no other transform meets it.
constinit const Primitive kLinearized{
    .name = "linearized",
    .infer = [](const Values&, const Attributes& a) { return pending_in(a).primal.node().types(); },
    .transpose =
        [](const Node& node, const Tangents& cotangents, const Flags&) {
          const PendingPullback& pending = pending_in(node.attributes());
          return pick(pending.pullback(pending.primal.node(), cotangents, pending.wanted), flagged(pending.wanted));
        },
};

Tangent conjugate(const Tangent& t) {
  return each_keeping_zeros(t, [](const Value& x) { return conj(x); });
}

}  // namespace

Tangents push_forward(const Values& inputs, const Tangents& tangents, const Values& outputs, Mode mode) {
  Nodes path = differentiable_path(inputs, outputs, mode);
  TangentTable table(inputs.size(), path);
  for (size_t i = 0; i < inputs.size(); ++i) table.add(inputs[i], tangents[i]);
  for (const Node* node : path) {
    Tangents incoming = table.at(node->inputs());
    if (all_zero(incoming)) continue;
    const OriginScope origin(node->origin(), OriginScope::Role::derivative);
    Tangents outgoing = node->primitive().jvp(*node, incoming, mode);
    for (int i = 0; i < std::ssize(outgoing); ++i) table.add(node->output(i), outgoing[i]);
  }
  return table.at(outputs);
}

Flags reached_by_derivative(const Values& inputs, const Values& outputs, Mode mode) {
  Nodes path = differentiable_path(inputs, outputs, mode);
  ValueTable<bool> reached(inputs.size(), path);
  auto is_reached = [&](const Value& value) { return is_inexact(value.dtype()) && reached.find(value.id()); };
  for (const Value& input : inputs) reached.set(input.id(), true);
  for (const Node* node : path) {
    if (std::ranges::none_of(node->inputs(), is_reached)) continue;
    for (int64_t i = 0; i < std::ssize(node->types()); ++i) reached.set(node->id() + i, true);
  }
  Flags flags;
  for (const Value& output : outputs) flags.push_back(is_reached(output));
  return flags;
}

Tangents apply_transposed(const Types& types, const Function& build, const Tangents& cotangents) {
  Values parameters;
  for (const Type& type : types) parameters.push_back(parameter(type, "is a tangent in reverse mode"));
  Values results;
  Values effects;
  {
    EffectScope scope;
    results = build(parameters);
    effects = scope.take();
  }
  keep_independent(effects, parameters);
  return transpose_nodes(parameters, results, cotangents);
}

Tangents pull_back(const Values& inputs, const Values& outputs, const Tangents& cotangents) {
  Ints seeded = flagged(nonzero(cotangents));
  auto linearize = [&](const Values& parameters) {
    const Tangents tangents = push_forward(inputs, as_tangents(parameters), pick(outputs, seeded), Mode::reverse);
    Values results;
    for (size_t i = 0; i < seeded.size(); ++i) results.push_back(dense(tangents[i], outputs[seeded[i]].type()));
    return results;
  };
  return apply_transposed(types_of(inputs), linearize, pick(cotangents, seeded));
}

Tangents tangents_by_pullback(const Node& node, const Tangents& tangents, Pullback pullback) {
  auto pending = std::make_shared<PendingPullback>();
  pending->primal = node.output();
  pending->wanted = nonzero(tangents);
  pending->pullback = std::move(pullback);
  Values inputs;
  for (int64_t i : flagged(pending->wanted)) inputs.push_back(dense(tangents[i]));
  return as_tangents(apply_all(kLinearized, inputs, {kPending(pending)}));
}

Tangents transpose_by_derivative(const Node& node, const Tangents& cotangents, const Flags& linear) {
  Ints positions = flagged(linear);
  Values origin;
  for (int64_t i : positions) origin.push_back(variable(zeros(node.input(i).type())));
  Values outputs = reapply(node, placed(node.inputs(), positions, origin));
  return placed(Tangents(linear.size()), positions, pull_back(origin, outputs, cotangents));
}

Tangents from_gradients(const Values& gradients) {
  Tangents cotangents;
  for (const Value& gradient : gradients) cotangents.push_back(conjugate({gradient}));
  return cotangents;
}

Values to_gradients(const Tangents& cotangents) {
  Values gradients;
  for (const Tangent& cotangent : cotangents) gradients.push_back(dense(conjugate(cotangent)));
  return gradients;
}

Tangents as_tangents(const Values& values) {
  Tangents tangents;
  tangents.reserve(values.size());
  for (const Value& value : values) tangents.push_back({value});
  return tangents;
}

Ints present(const Values& values) {
  Ints places = range(std::ssize(values));
  std::erase_if(places, [&](int64_t i) { return !values[i]; });
  return places;
}

Ints flagged(const Flags& flags) {
  Ints positions;
  for (int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i]) positions.push_back(i);
  }
  return positions;
}

Flags nonzero(const Tangents& tangents) {
  Flags flags;
  for (const Tangent& tangent : tangents) flags.push_back(!tangent.is_zero());
  return flags;
}

}  // namespace plait::ir
