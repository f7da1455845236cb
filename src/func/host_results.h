#pragma once

#include "ir/value.h"

// Foreign code may count its calls or draw numbers, so a graph that is rebuilt reuses its results instead of calling
// it.

namespace plait {

/// Whether `node` is a host callback, or a custom call with one in its body.
bool calls_host(const ir::Node& node);

/// `results`, as what such a node gives for `inputs`: they have its derivatives, and nothing runs.
ir::Values recall(const ir::Node& node, ir::Values inputs, const ir::Values& results);

}  // namespace plait
