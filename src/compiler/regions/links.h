#pragma once

#include "compiler/regions/region.h"

namespace plait::compiler {

/// One way to cut a node: a slice of its result needs only the matching slices of its inputs.
struct Link {
  Size extent;
  /// An axis of each input, or `kWhole`.
  Ints inputs;
  /// An axis of the result, or `kWhole` if the slices' results are combined.
  int64_t output;
  std::optional<ir::Combiner> combiner;
};

/// All the ways, along axes longer than one.
std::vector<Link> links_of(const ir::Node& node);

/// `node` on `inputs` that are slices, of `extent`, along `link`.
ir::Value resized(const ir::Node& node, const Link& link, Size extent, ir::Values inputs);

}  // namespace plait::compiler
