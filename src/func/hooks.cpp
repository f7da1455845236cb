#include "func/host_results.h"
#include "func/levels.h"
#include "plait/func/custom.h"
#include "primitives/elementwise.h"
#include "tensor/operation.h"
#include "transforms/custom_call.h"

// A hook covers the uses that were recorded before it, so it joins the graph only when a transform takes that over.

namespace plait {
namespace {

/// The identity, whose gradient passes through `hooks` in turn.
ir::Value call_with(const std::vector<Recording::Hook>& hooks, const ir::Value& value) {
  ir::CustomRules rules{"a hook"};
  rules.jvp = [](const ir::Values&, const ir::Values&, const ir::Values& tangents) { return tangents; };
  rules.backward = [hooks](const ir::Values&, const ir::Values&, const ir::Values& cotangents) {
    Tensor gradient(make_base(cotangents[0]));
    for (const Recording::Hook& hook : hooks) {
      if (!*hook) continue;
      if (Tensor replaced = (*hook)(gradient); replaced.defined()) gradient = std::move(replaced);
    }
    return ir::Values{value_of(gradient)};
  };
  return ir::custom_call([](const ir::Values& inputs) { return inputs; }, {value}, std::move(rules))[0];
}

}  // namespace

std::function<void()> register_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> hook) {
  require<TraceError>(is_tracing(), "register_hook: no transform is running, so no gradient will be computed");
  require<TypeError>(is_inexact(tensor.dtype()),
                     "register_hook: only floating and complex tensors have gradients, but got dtype {}",
                     tensor.dtype());
  Recording& recording = *Recording::current();
  recording.has_user_rules = true;
  const auto held = std::make_shared<std::function<Tensor(const Tensor&)>>(std::move(hook));
  recording.hooks[value_of(tensor).id()].push_back(held);
  return [weak = std::weak_ptr(held)] {
    if (const Recording::Hook removed = weak.lock()) *removed = nullptr;
  };
}

ir::Values with_hooks(const ir::Values& roots, int64_t first_id, ir::Values* tracked) {
  Recording& recording = *Recording::current();
  if (recording.hooks.empty()) return roots;

  ir::ValueMap<ir::Value> rebuilt;
  ir::ValueMap<ir::Value> hooked;
  const auto look_up = [&](const ir::Value& value, bool through_hook) {
    if (const auto found = hooked.find(value.id()); through_hook && found != hooked.end()) return found->second;
    const auto found = rebuilt.find(value.id());
    return found == rebuilt.end() ? value : found->second;
  };
  for (const ir::Node* node : ir::nodes_behind(roots, first_id)) {
    // A call that an inner transform put in stays the only one on its path.
    const bool is_hook = recording.hook_calls.contains(node->id());
    ir::Values inputs;
    for (const ir::Value& input : node->inputs()) inputs.push_back(look_up(input, !is_hook));
    const OriginScope origin(node->origin());
    ir::Values outputs = node->outputs();
    if (inputs != node->inputs()) {
      outputs = calls_host(*node) ? recall(*node, std::move(inputs), outputs) : ir::reapply(*node, std::move(inputs));
    }
    if (is_hook) recording.hook_calls[outputs[0].id()] = true;
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      rebuilt[node->id() + i] = outputs[i];
      if (const auto hook = recording.hooks.find(node->id() + i); hook != recording.hooks.end()) {
        const ir::Value call = call_with(hook->second, outputs[i]);
        recording.hook_calls[call.id()] = true;
        hooked[node->id() + i] = call;
      }
    }
  }
  if (tracked != nullptr) {
    for (ir::Value& value : *tracked) value = look_up(value, false);
  }
  ir::Values results;
  for (const ir::Value& root : roots) results.push_back(look_up(root, true));
  return results;
}

}  // namespace plait
