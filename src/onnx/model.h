#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ir/value.h"

// The parts of an ONNX model that are used here, and their file.

namespace plait::onnx {

using Name = std::string;
using Names = std::vector<Name>;

/// ONNX's code for the elements of a tensor.
int64_t element_type(DType dtype);
inline constexpr int64_t kUint64 = 13;

/// An input or an output. A symbolic size becomes a named dimension.
struct Port {
  Name name;
  ir::Type type;
};

struct Graph;

struct Attribute {
  std::string_view name;
  std::variant<int64_t, Ints, std::string, std::shared_ptr<const Graph>> value;
};
using Attributes = std::vector<Attribute>;

struct Node {
  std::string_view op;
  Names inputs;
  Names outputs;
  Attributes attributes;
};

struct Graph {
  std::vector<Port> inputs;
  std::vector<Node> nodes;
  std::vector<Port> outputs;
};

struct Initializer {
  Name name;
  Array array;
};

struct Model {
  Graph graph;
  /// Subgraphs read them too.
  std::vector<Initializer> initializers;
};

/// Writes `model` so that `path` never holds a part of it. The large initializers go to `path` + ".data" if
/// `external_data` is set, or if they would take the file past protobuf's limit of 2 GiB.
void save(const Model& model, const std::string& path, bool external_data);

}  // namespace plait::onnx
