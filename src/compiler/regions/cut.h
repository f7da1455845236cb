#pragma once

#include <functional>

#include "compiler/machine.h"
#include "compiler/regions/dataflow.h"

namespace plait::compiler {

/// One axis, followed through a graph from a seed. The nodes that it reaches fall into stages: within one, a slice
/// along the axis needs nothing of any other slice.
class Cut {
 public:
  /// It spreads only to nodes that are `allowed`.
  Cut(const Dataflow& flow, int seed, const Link& link, const std::function<bool(int node, const Link&)>& allowed);

  const Dataflow& flow() const { return *flow_; }
  Size extent() const { return extent_; }
  /// Null for a node in no stage.
  const Link* link(int node) const { return links_[node]; }
  /// Odd for the members of a stage, and even for the nodes that run between stages.
  int time(int node) const { return times_[node]; }
  /// The members of each stage, in program order.
  const std::vector<std::vector<int>>& stages() const { return stages_; }

  /// Whether anything but its own stage needs the member's result, directly or through views.
  bool escapes(int node) const { return escapes_[node]; }
  /// Whether the member adds up partial sums of its own stage.
  bool merges_sums(int node) const { return links_[node] == merged_sum_.get(); }

 private:
  void spread(int seed, const Link& link, const std::function<bool(int, const Link&)>& allowed);
  bool adds_partial_sums(int node) const;
  void assign_times();
  void find_escapes();

  const Dataflow* flow_;
  Size extent_;
  std::shared_ptr<const Link> merged_sum_;
  std::vector<const Link*> links_;
  std::vector<int> times_;
  std::vector<bool> escapes_;
  std::vector<std::vector<int>> stages_;
};

/// A stage as a function of slices.
struct Slice {
  /// Values of the whole graph, and the axis along which each is cut.
  ir::Values inputs;
  Ints input_axes;
  /// The members whose results it gives.
  std::vector<int> outputs;
  ir::GraphRef body;
};

/// `stage` on slices of `extent`. With `own_constants` the body computes its constants, instead of reading them.
Slice slice_stage(const Cut& cut, const std::vector<int>& stage, Size extent, bool own_constants);

}  // namespace plait::compiler
