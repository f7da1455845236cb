#pragma once

#include "compiler/plan.h"
#include "ir/graph.h"

namespace plait::compiler {

/// In place of an axis: the value is not cut.
inline constexpr int64_t kWhole = -1;

/// One example's computation on single elements. A load's operand is an input and a store's a result, and the offset
/// of either is a row-major position in it.
using ScalarProgram = std::vector<Instruction>;

/// Work that is independent along one axis, apart from the sums that leave it, and how it is divided.
struct Region : ir::Opaque {
  struct Output {
    /// Set if the tiles' results are combined. Otherwise they are laid end to end along `axis`.
    std::optional<ir::Combiner> combiner;
    int64_t axis;
    ir::Type type;
  };

  Size extent = 0;
  Size tile_extent = 0;
  /// How many tiles have that extent. A symbolic extent always leaves a remainder, unless a tile is one example.
  Size whole_tiles = 0;
  Size remainder_extent = 0;
  /// The axis along which each input is cut, or `kWhole`.
  Ints input_axes;
  std::vector<Output> outputs;

  /// If this is not empty, each example runs it in a SIMD lane of its own, and there are no bodies.
  ScalarProgram lanes;
  ir::GraphRef body;
  /// For the last tile, if that is shorter.
  ir::GraphRef remainder;
};

/// Runs `region` on one cache-sized slice after another, each on one thread.
ir::Values tiles(Region region, ir::Values inputs);
extern const ir::Primitive kTiles;
const Region& region_of(const ir::Node& node);

}  // namespace plait::compiler
