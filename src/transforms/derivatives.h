#pragma once

#include "ir/graph.h"

// Derivatives of recorded values with respect to other recorded values. The primal nodes are shared, not copied.
// A null tangent or cotangent is a symbolic zero; the results are never null.

namespace plait::ir {

/// The tangents of `outputs`, given those of `inputs`.
Values jvp(const Values& inputs, const Values& tangents, const Values& outputs);

/// The cotangents of `inputs`, given those of `outputs`, in PyTorch's convention for complex values. Linearizes with
/// the jvp rules, then transposes.
Values vjp(const Values& inputs, const Values& outputs, const Values& cotangents);

}  // namespace plait::ir
