#pragma once

#include <array>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "ir/graph.h"

namespace plait::cpu {

/// A literal or a capture: data that a recording holds, but that is no part of its structure.
struct Leaf {
  /// Null for a literal.
  const Array* array = nullptr;
  /// A literal's one element.
  alignas(16) std::array<std::byte, 16> element{};

  const std::byte* data() const { return array != nullptr ? array->data.get() : element.data(); }
  /// The contents, if they are worth folding into a plan: those of a literal or of a small table of integers.
  std::string_view foldable() const;
};

/// Recorded values, split into a structure that many recordings share and the leaves in which they differ.
class Trace {
 public:
  /// Throws `TraceError` if `results` or `effects` need a parameter that is not among `parameters`.
  Trace(const ir::Values& parameters, const ir::Values& results, const ir::Values& effects);

  /// Covers all of `structure()`, and the strides of the captures.
  const Hash& key() const { return key_; }
  const std::vector<Leaf>& leaves() const { return leaves_; }
  /// With its leaves in place.
  const ir::Graph& graph() const { return graph_; }
  /// The graph, with one more trailing parameter for each leaf.
  ir::Graph structure() const;

 private:
  bool is_leaf(const ir::Node& node) const;

  ir::Graph graph_;
  /// Literals that are part of the structure.
  std::unordered_set<int64_t> exponents_;
  std::vector<Leaf> leaves_;
  Hash key_;
};

}  // namespace plait::cpu
