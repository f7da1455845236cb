#include "rewrite/optimize.h"

namespace plait::rewrite {

ir::Graph optimize(const ir::Graph& graph, const Folder&) { return graph; }

}  // namespace plait::rewrite
