#include <algorithm>
#include <map>

#include "primitives/linalg.h"
#include "rewrite/passes.h"

namespace plait::rewrite {

using namespace ir;

std::optional<Graph> share_spectra(const Graph& graph) {
  const auto is_spectrum = [](const Node& node) { return node.is(kEig) || node.is(kEigh) || node.is(kSvd); };
  const auto problem_of = [](const Node& node) { return std::pair(&node.primitive(), node.input(0).id()); };
  std::map<std::pair<const Primitive*, int64_t>, const Node*> with_vectors;
  for (const Node* node : graph.nodes()) {
    if (is_spectrum(*node) && (*node)[attr::basis] != Basis::none) with_vectors.emplace(problem_of(*node), node);
  }
  const auto can_share = [&](const Node* node) {
    return is_spectrum(*node) && (*node)[attr::basis] == Basis::none && with_vectors.contains(problem_of(*node));
  };
  if (std::ranges::none_of(graph.nodes(), can_share)) return std::nullopt;
  return rebuild(graph, [&](const Node& node, Values inputs) {
    if (!can_share(&node)) return reapply(node, std::move(inputs));
    return Values{apply_all(node.primitive(), std::move(inputs), with_vectors.at(problem_of(node))->attributes())[0]};
  });
}

}  // namespace plait::rewrite
