#pragma once

#include <unordered_map>

#include "core/hash.h"
#include "onnx/model.h"

namespace plait {
struct Atom;
struct RealExpression;
}  // namespace plait

namespace plait::onnx {

/// Adds nodes to one graph of a model. Constants and sizes go to the main graph, once, where every subgraph sees them.
class Builder {
 public:
  /// For the main graph.
  explicit Builder(Model& model);
  Builder(Graph& subgraph, const Builder& outer) : graph_(subgraph), shared_(outer.shared_) {}

  /// `wanted`, with a number appended if another value has that name.
  Name unique(const std::string& wanted);
  /// Declares an input. The symbols in its shape are read from it.
  void add_input(const Port& port);
  void add_output(const Port& port) { graph_.outputs.push_back(port); }
  void add_initializer(const Name& name, Array array);

  void add(Node node) { graph_.nodes.push_back(std::move(node)); }
  Name op(std::string_view op, Names inputs, Attributes attributes = {});
  Names ops(std::string_view op, Names inputs, Attributes attributes, size_t output_count);

  /// These are 0-d.
  Name number(Scalar number, DType dtype);
  Name size(Size size);
  /// A vector of int64.
  Name sizes(const Shape& sizes);
  Name ints(const Ints& ints);

  Name cast(const Name& x, DType dtype) { return op("Cast", {x}, {{"to", element_type(dtype)}}); }
  Name reshape(const Name& x, const Shape& shape) { return op("Reshape", {x, sizes(shape)}, {{"allowzero", 1}}); }

 private:
  /// The dimension of an input that is `scale * symbol + offset`.
  struct Source {
    Name input;
    int64_t axis, scale, offset;
  };

  struct Shared {
    Model& model;
    /// With the last number that was appended to each.
    std::unordered_map<Name, int64_t> names = {};
    /// By a description of their contents.
    std::unordered_map<std::string, Name> constants = {};
    /// By the hash of an atom or of an expression.
    std::unordered_map<Hash, Name, Hash::Hasher> sizes = {};
    std::unordered_map<const Atom*, Source> sources = {};
  };

  Name constant(Array array);
  /// The size as a vector of one element.
  Name extent(Size size);
  Name extent(const Atom& atom);
  Name real(const RealExpression& real);
  Builder main() const { return {shared_->model.graph, *this}; }

  Graph& graph_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace plait::onnx
