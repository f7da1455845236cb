#pragma once

#include <functional>

#include "ir/graph.h"

// What `jvp` and `vjp` are made of, for the rules of primitives that hold subgraphs. Everything here carries masks,
// and pairs a cotangent with a tangent by Re(sum(cotangent * tangent)), which conjugates nothing.

namespace plait::ir {

/// The tangents of `outputs`, given those of `inputs`.
Tangents push_forward(const Values& inputs, const Tangents& tangents, const Values& outputs, Mode mode);

/// The cotangents of `inputs`, given those of `outputs`.
Tangents pull_back(const Values& inputs, const Values& outputs, const Tangents& cotangents);

/// Which of `outputs` a derivative by `inputs` can reach. No rule is run.
Flags reached_by_derivative(const Values& inputs, const Values& outputs, Mode mode);

/// The transpose of the linear map that `build` records on parameters of `types`, applied to `cotangents`.
Tangents apply_transposed(const Types& types, const Function& build, const Tangents& cotangents);

/// Maps the cotangents of a node's results to those of its inputs, of which only the `wanted` ones are read.
using Pullback = std::function<Tangents(const Node& node, const Tangents& cotangents, const Flags& wanted)>;

/// A reverse-mode jvp rule for a node whose pullback is known instead: tangents that can only be transposed.
Tangents tangents_by_pullback(const Node& node, const Tangents& tangents, Pullback pullback);

/// A transpose rule for any node that has a reverse mode: a linear map is its own derivative at zero.
Tangents transpose_by_derivative(const Node& node, const Tangents& cotangents, const Flags& linear);

/// Between this pairing and PyTorch's convention for complex gradients. A null value is a symbolic zero.
Tangents from_gradients(const Values& gradients);
Values to_gradients(const Tangents& cotangents);

/// `values` as tangents without masks. A null one is a symbolic zero.
Tangents as_tangents(const Values& values);
/// The positions of the values that are not null.
Ints present(const Values& values);
/// The positions of the flags that are set.
Ints flagged(const Flags& flags);
/// Which of `tangents` are not symbolic zeros.
Flags nonzero(const Tangents& tangents);

}  // namespace plait::ir
