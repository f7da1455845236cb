#pragma once

#include "compiler/regions/links.h"

namespace plait::compiler {

/// A graph's nodes by number, with what the search for regions asks about each.
struct Dataflow {
  /// In place of a node: a parameter as a producer, or the caller as a reader.
  static constexpr int kOutside = -1;

  struct Use {
    int node;
    int input;
  };
  struct Vertex {
    const ir::Node* node;
    std::vector<Link> links;
    /// Its fusion group.
    int group = 0;
    /// Whether no parameter and no symbolic size lies behind it.
    bool constant = false;
  };

  explicit Dataflow(const ir::Graph& graph);

  int size() const { return static_cast<int>(vertices.size()); }
  const ir::Node& node(int index) const { return *vertices[index].node; }
  int producer(const ir::Value& value) const;
  const std::vector<Use>& uses(const ir::Value& value) const;

  const ir::Graph& graph;
  std::vector<Vertex> vertices;

 private:
  ir::ValueMap<int> index_;
  ir::ValueMap<std::vector<Use>> uses_;
};

}  // namespace plait::compiler
