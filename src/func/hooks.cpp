#include "func/levels.h"
#include "transforms/custom_call.h"

namespace plait {

ir::Values with_hooks(const ir::Values& roots, const ir::Value& first) {
  Recording& recording = *Recording::current();
  if (recording.hooks.empty()) return roots;

  ir::ValueMap<ir::Value> rebuilt;
  ir::ValueMap<ir::Value> hooked;
  const auto look_up = [&](const ir::Value& value, bool through_hook) {
    if (const auto found = hooked.find(value.id()); through_hook && found != hooked.end()) return found->second;
    const auto found = rebuilt.find(value.id());
    return found == rebuilt.end() ? value : found->second;
  };
  for (const ir::Node* node : ir::nodes_behind(roots, first.id())) {
    // A call that an inner transform put in stays the only one on its path.
    const bool is_hook = recording.hook_calls.contains(node->id());
    ir::Values inputs;
    for (const ir::Value& input : node->inputs()) inputs.push_back(look_up(input, !is_hook));
    const ir::Values outputs = inputs == node->inputs() ? node->outputs() : ir::reapply(*node, std::move(inputs));
    if (is_hook) recording.hook_calls[outputs[0].id()] = true;
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      rebuilt[node->id() + i] = outputs[i];
      if (const auto hook = recording.hooks.find(node->id() + i); hook != recording.hooks.end()) {
        const ir::Value call = hook->second(outputs[i]);
        recording.hook_calls[call.id()] = true;
        hooked[node->id() + i] = call;
      }
    }
  }
  ir::Values results;
  for (const ir::Value& root : roots) results.push_back(look_up(root, true));
  return results;
}

}  // namespace plait
