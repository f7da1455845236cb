#include "compiler/regions/dataflow.h"

#include "compiler/fuse.h"
#include "compiler/regions/scalarize.h"

namespace plait::compiler {

Dataflow::Dataflow(const ir::Graph& graph) : graph(graph) {
  for (const ir::Node* node : graph.nodes()) {
    bool constant = !ir::has_effect(*node) && !depends_on_sizes(*node);
    for (int i = 0; i < std::ssize(node->inputs()); ++i) {
      const int from = producer(node->input(i));
      constant = constant && from != kOutside && vertices[from].constant;
      uses_[node->input(i).id()].push_back({size(), i});
    }
    index_.emplace(node->id(), size());
    vertices.push_back({.node = node, .links = links_of(*node), .constant = constant});
  }
  for (const ir::Value& result : graph.results()) uses_[result.id()].push_back({kOutside, 0});

  const std::vector<ir::Nodes> groups = fuse(graph);
  for (int group = 0; group < std::ssize(groups); ++group) {
    for (const ir::Node* node : groups[group]) vertices[index_.at(node->id())].group = group;
  }
}

int Dataflow::producer(const ir::Value& value) const {
  const auto found = index_.find(value.node().id());
  return found == index_.end() ? kOutside : found->second;
}

const std::vector<Dataflow::Use>& Dataflow::uses(const ir::Value& value) const {
  static const std::vector<Use> kNone;
  const auto found = uses_.find(value.id());
  return found == uses_.end() ? kNone : found->second;
}

}  // namespace plait::compiler
