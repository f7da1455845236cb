#pragma once

#include "compiler/machine.h"
#include "ir/graph.h"
#include "primitives/reduction.h"

namespace plait::compiler {

/// Finds the parts of `graph` that are independent along one axis, apart from sums that leave them, and turns each
/// into one node where the cost model expects a gain.
ir::Graph form_regions(const ir::Graph& graph, const Machine& machine);

/// How a region divides its work.
struct Region : ir::Opaque {
  static constexpr int64_t kWhole = -1;

  struct Output {
    /// Set if the tiles' results are combined. Otherwise they are laid end to end along `axis`.
    std::optional<ir::Combiner> combiner;
    int64_t axis;
    ir::Type type;
  };

  int64_t extent = 0;
  int64_t tile_extent = 0;
  /// The axis along which each input is cut, or `kWhole`.
  Ints input_axes;
  std::vector<Output> outputs;
  ir::GraphRef body;
  /// For the last tile, if that is shorter.
  ir::GraphRef remainder;
};

/// Runs its region's body on one cache-sized slice after another, each on one thread.
extern const ir::Primitive kTiles;
const Region& region_of(const ir::Node& node);

}  // namespace plait::compiler
