#pragma once

#include "ir/graph.h"
#include "onnx/model.h"

namespace plait::onnx {

/// How a parameter of a graph appears in a model.
struct Parameter {
  /// A number is appended if it is taken.
  std::string name;
  bool is_input = true;
  /// Its initializer, which for an input is the default.
  std::optional<Array> value = {};
};

/// `graph`, which has no custom calls, rewritten for a runtime that runs it node by node. If it `unrolls`, a large
/// batch of small factorizations becomes elementwise operators on the entries.
ir::Graph optimized(const ir::Graph& graph, bool unrolls);

/// `graph`, optimized and without its checks, in standard operators. Throws `NotImplementedError` for what ONNX cannot
/// express. `output_names` may have numbers appended too.
Model convert(const ir::Graph& graph, const std::vector<Parameter>& parameters, const Names& output_names);

}  // namespace plait::onnx
