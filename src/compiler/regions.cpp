#include "compiler/regions.h"

#include "primitives/effects.h"
namespace plait::compiler {
constinit const ir::Primitive kTiles{.name = "tiles"};
const Region& region_of(const ir::Node& node) { return static_cast<const Region&>(*node[ir::attr::function]); }
ir::Graph form_regions(const ir::Graph& graph, const Machine&) { return graph; }
}  // namespace plait::compiler
