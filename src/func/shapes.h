#pragma once

#include "ir/value.h"
#include "plait/func/flat.h"

// Which sizes of a trace's inputs are symbols.

namespace plait::flat {

/// The types of `inputs` with symbols for the dynamic dimensions, whose present sizes go to `bindings`.
ir::Types symbolic_types(const Tensors& inputs, const DynamicShapes& dynamic_shapes, Bindings& bindings);

/// Symbols for the dimensions of `now` that were symbolic or of another size in one of the `earlier` signatures.
/// Empty if there are none.
DynamicShapes varying_sizes(std::vector<ir::Types> earlier, const ir::Types& now);

/// Merges and fixes the symbols that `guards` ask it of, and that have the leeway. Says whether there were any.
bool use_leeway(DynamicShapes& dynamic_shapes, const std::vector<Guard>& guards);

}  // namespace plait::flat
