#include "rewrite/optimize.h"

#include "rewrite/passes.h"

namespace plait::rewrite {

ir::Graph optimize(const ir::Graph& graph, const Folder& fold) {
  ir::Graph current = simplify(graph);
  auto adopt = [&](const std::optional<ir::Graph>& changed) {
    if (changed) current = simplify(*changed);
  };
  adopt(unroll_factorizations(current));
  adopt(fold_constants(current, fold));
  adopt(use_reciprocals(current));
  return current;
}

}  // namespace plait::rewrite
