#pragma once

#include "ir/graph.h"

// What ONNX or ONNX Runtime lacks, written in simpler primitives.

namespace plait::onnx {

/// `graph` in the primitives and dtypes that `lower` takes. It has no calls, no effects and no complex values.
ir::Graph decompose(const ir::Graph& graph);

// The rules. Each gives values that stand for `node`'s results, or none if it has nothing to do. What they build is
// decomposed in turn.
ir::Values decompose_math(const ir::Node& node);
ir::Values decompose_contraction(const ir::Node& node);
ir::Values decompose_linalg(const ir::Node& node);

/// The state after `step(k, state)` for each k below `count`: written out if that is small, and otherwise a scan.
ir::Values repeat(Size count, ir::Values state,
                  const std::function<ir::Values(const ir::Value&, const ir::Values&)>& step, bool reverse = false);

/// `gather` with one `index` for all positions of the axes before `axis`.
ir::Value take(const ir::Value& x, const ir::Value& index, int64_t axis);

/// Replaces a contraction that is a convolution by one, and leaves any other node. It is a `NodeRule`.
ir::Values find_convolution(const ir::Node& node, ir::Values inputs);
/// ONNX's `Conv` without padding. steps, dilations, shape, and the number of groups as size
extern const ir::Primitive kConvolution;
/// ONNX's `MatMul`, on equal batch axes.
extern const ir::Primitive kMatrixProduct;

}  // namespace plait::onnx
