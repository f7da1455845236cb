#include "func/host_results.h"

#include <algorithm>

#include "primitives/effects.h"
#include "primitives/elementwise.h"
#include "transforms/custom_call.h"

namespace plait {

bool calls_host(const ir::Node& node) {
  if (!node.is(ir::kCustomCall)) return node.is(ir::kHostCall);
  return std::ranges::any_of(node[ir::attr::body]->effects(),
                             [](const ir::Value& effect) { return calls_host(effect.node()); });
}

ir::Values recall(const ir::Node& node, ir::Values inputs, const ir::Values& results) {
  if (node.is(ir::kHostCall)) return results;
  for (const ir::Value& result : results) inputs.push_back(ir::detach(result));
  ir::Values parameters;
  for (const ir::Value& input : inputs) parameters.push_back(ir::parameter(input.type()));
  const auto body = std::make_shared<const ir::Graph>(
      parameters, ir::Values(parameters.end() - std::ssize(results), parameters.end()));
  return ir::apply_all(ir::kCustomCall, std::move(inputs), node.attributes().with(ir::attr::body(body)));
}

}  // namespace plait
