#pragma once

#include <functional>
#include <optional>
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

/// A file beside the model, for its large initializers.
struct DataFile {
  std::string name;
  std::function<void(std::string_view bytes)> append;
  int64_t size = 0;
};

/// Whether the initializers would take the model past protobuf's limit of 2 GiB.
bool needs_data_file(const Model& model);
/// The bytes of the model's own file.
std::string encode(const Model& model, std::optional<DataFile> data);

}  // namespace plait::onnx
