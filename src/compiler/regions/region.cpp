#include "compiler/regions/region.h"

namespace plait::compiler {
namespace {

constexpr ir::Key<ir::OpaqueRef> kRegion{"region"};

}  // namespace

constinit const ir::Primitive kTiles{
    .name = "tiles",
    .infer =
        [](const ir::Values&, const ir::Attributes& attributes) {
          ir::Types types;
          for (const Region::Output& output : static_cast<const Region&>(*attributes[kRegion]).outputs) {
            types.push_back(output.type);
          }
          return types;
        },
};

ir::Values tiles(Region region, ir::Values inputs) {
  return ir::apply_all(kTiles, std::move(inputs), {kRegion(std::make_shared<const Region>(std::move(region)))});
}

const Region& region_of(const ir::Node& node) { return static_cast<const Region&>(*node[kRegion]); }

}  // namespace plait::compiler
