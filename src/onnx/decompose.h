#pragma once

#include "ir/graph.h"

// What ONNX or ONNX Runtime lacks, written in simpler primitives.

namespace plait::onnx {

/// `graph` in the primitives and dtypes that `lower` takes. It has no calls, no effects and no complex values.
ir::Graph decompose(const ir::Graph& graph);

// The rules. Each gives values that stand for `node`'s results, or none if it has nothing to do. What they build is
// decomposed in turn.
ir::Values decompose_movement(const ir::Node& node);
ir::Values decompose_math(const ir::Node& node);
ir::Values decompose_contraction(const ir::Node& node);
ir::Values decompose_linalg(const ir::Node& node);
ir::Values decompose_windows(const ir::Node& node);
ir::Values put_off_transposes(const ir::Node& node);

// These look at several nodes, and so come first. Each gives null if it finds nothing that ends in `node`.
ir::Value find_convolution(const ir::Node& node);
ir::Value find_pooling(const ir::Node& node);
ir::Value find_arithmetic(const ir::Node& node);
ir::Values find_lstm(const ir::Node& node);

/// The state after `step(k, state)` for each k below `count`: written out if that is small, and otherwise a scan.
ir::Values repeat(Size count, ir::Values state,
                  const std::function<ir::Values(const ir::Value&, const ir::Values&)>& step, bool reverse = false);

/// `gather` with one `index` for all positions of the axes before `axis`.
ir::Value take(const ir::Value& x, const ir::Value& index, int64_t axis);

/// What `windows` reads, without the margins of `fill` along its axes.
struct Padded {
  ir::Value value;
  /// Before each axis, and then after each.
  Ints pads;
};
Padded unpadded(const ir::Node& windows, Scalar fill);
inline constexpr ir::Key<Ints> kPads{"pads"};

/// The shape rule of a primitive that is told its shape.
ir::Types declared_type(const ir::Values& inputs, const ir::Attributes& attributes);

/// ONNX's `Conv` and `ConvTranspose`. steps, dilations, pads, shape, and the number of groups as size
extern const ir::Primitive kConvolution, kTransposedConvolution;
/// ONNX's `MaxPool`, or for the combiner `add` its `AveragePool`. combiner, window, steps, pads, shape
extern const ir::Primitive kPool;
/// ONNX's `LSTM` in one direction, without the lengths among its inputs. reverse
extern const ir::Primitive kLstm;
/// ONNX's `MatMul`, on equal batch axes.
extern const ir::Primitive kMatrixProduct;

}  // namespace plait::onnx
