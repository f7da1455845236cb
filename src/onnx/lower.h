#pragma once

#include "ir/graph.h"
#include "onnx/builder.h"

namespace plait::onnx {

/// The dtype that holds `dtype`'s values inside a model. ONNX Runtime has few kernels for the narrow ones.
DType carrier_of(DType dtype);

/// Adds a decomposed `graph` on `arguments`, and gives its results. Both are in their carriers.
Names lower(const ir::Graph& graph, const Names& arguments, Builder& builder);

/// The same for a branch or a loop.
Names lower_control_flow(const ir::Node& node, const Names& inputs, Builder& builder);

}  // namespace plait::onnx
