#pragma once

#include "ir/graph.h"
#include "plait/func/flat.h"

// A recording that another runtime will run, on tensors that the engine may know only as meta tensors.

namespace plait::flat {

/// A tensor like `meta` that the running transform takes for one from outside. Unlike `meta`, it keeps what is written.
Tensor stand_in(const Tensor& meta);

struct Handover {
  /// From the sources, the constants and perhaps a key, to the outputs and the new elements of the written sources.
  /// It has no custom calls and no symbolic sizes.
  ir::GraphRef graph;
  /// The memory that it reads besides the sources'.
  std::vector<Array> constants;
  /// Whether it takes a random key, to be drawn for each call.
  bool takes_key = false;
  /// Positions among the sources.
  Ints written;
};

/// Takes all that the outermost transform has recorded, so that it will run no effect and make no write itself.
/// `sources` are the tensors from outside and the inputs of `compile`. Pins symbolic sizes.
Handover hand_over(const Tensors& sources, const Tensors& outputs);

/// `graph`, optimized, for a library of whole-tensor operators. Contractions are matrix products and convolutions, as
/// for ONNX. No integer division traps, no operator meets an empty table, and random bits are plain arithmetic.
ir::Graph for_tensor_library(const ir::Graph& graph);

}  // namespace plait::flat
