#include "transforms/batch.h"

#include <algorithm>
#include <limits>

#include "ir/value_table.h"
#include "primitives/builder.h"
#include "primitives/rules.h"
#include "transforms/linear_maps.h"

namespace plait::ir {
namespace {

/// What stands for a value over the batch.
struct Replacement {
  Value value;
  bool batched = false;
};

Batched look_up(const ValueTable<Replacement>& table, const Values& values) {
  Batched found;
  found.values.reserve(values.size());
  for (const Value& value : values) {
    const Replacement* known = table.find(value.id());
    found.values.push_back(known != nullptr ? known->value : value);
    found.batched.push_back(known != nullptr && known->batched);
  }
  return found;
}

}  // namespace

Batched batch(const Values& examples, const Values& batches, Size size, const Values& outputs, const Values& effects) {
  int64_t first_id = std::numeric_limits<int64_t>::max();
  for (const Value& value : join(examples, effects)) first_id = std::min(first_id, value.node().id());
  Nodes nodes = nodes_behind(join(outputs, effects), first_id);

  ValueTable<Replacement> table(examples.size(), nodes);
  for (size_t i = 0; i < examples.size(); ++i) {
    require_dtype(batches[i].dtype(), examples[i].dtype());
    require_shape(batches[i].shape(), inserted(examples[i].shape(), 0, size));
    table.set(examples[i].id(), {batches[i], true});
  }
  ValueTable<bool> own_effects(effects.size());
  for (const Value& effect : effects) own_effects.set(effect.id(), true);

  for (const Node* node : nodes) {
    auto [inputs, batched] = look_up(table, node->inputs());
    bool is_batched = std::ranges::find(batched, true) != batched.end();
    // An effect that the examples share is made again too, since only that keeps its place among the others.
    if (!is_batched && inputs == node->inputs() && own_effects.find(node->id()) == nullptr) continue;
    require<NotImplementedError>(!is_batched || node->primitive().batch != nullptr, "{} has no batching rule",
                                 node->primitive().name);
    const OriginScope origin(node->origin());
    Values results = is_batched ? node->primitive().batch(*node, inputs, batched, size) : reapply(*node, inputs);
    for (int64_t i = 0; i < std::ssize(results); ++i) table.set(node->id() + i, {std::move(results[i]), is_batched});
  }
  return look_up(table, outputs);
}

Batched batch(const Function& function, const Values& arguments, const Flags& batched, Size size) {
  Values inputs = arguments;
  Values examples;
  Values batches;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!batched[i] || !arguments[i]) continue;
    inputs[i] = parameter({arguments[i].dtype(), omit(arguments[i].shape(), {0})}, "differs between examples");
    examples.push_back(inputs[i]);
    batches.push_back(arguments[i]);
  }
  Values outputs;
  Values effects;
  {
    EffectScope scope;
    outputs = function(inputs);
    effects = scope.take();
  }

  const Ints places = present(outputs);
  Batched results = batch(examples, batches, size, pick(outputs, places), effects);
  return {placed(outputs, places, results.values), placed(Flags(outputs.size()), places, results.batched)};
}

Values batch_all(const Function& function, const Values& arguments, const Flags& batched, Size size) {
  Batched results = batch(function, arguments, batched, size);
  for (size_t i = 0; i < results.values.size(); ++i) {
    if (results.values[i]) results.values[i] = with_batch_axis(results.values[i], results.batched[i], size);
  }
  return results.values;
}

}  // namespace plait::ir
