#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/graph.h"
#include "rewrite/simplify/view.h"

namespace plait::rewrite {

/// Brings values into a normal form in which equal computations are one node.
///
/// Broadcasts, transposes and reshapes sink through every other primitive as a `View`. So each operation runs at the
/// smallest shape, on unmerged axes none of which has size 1, and in one order of axes however it was written. The
/// `identities` then apply to it.
class Simplifier {
 public:
  /// `detach` stays if a derivative may still be taken.
  explicit Simplifier(bool differentiable = false) : differentiable_(differentiable) {}

  /// Pure nodes that it has seen or made before cost one look-up. Those with effects have to be new to it.
  ir::Graph operator()(const ir::Graph& graph);
  /// For a value that needs no new effect.
  ir::Value operator()(const ir::Value& x) { return intern(view(x).value()); }
  View view(const ir::Value& x);

 private:
  /// Simplifies `node`, and first whatever it needs.
  void add(const ir::Node& node);
  /// Takes `node`'s results as they are, without looking at how they are made.
  void keep(const ir::Node& node);
  /// The one node that does what `x`'s does.
  ir::Value intern(const ir::Value& x);
  /// What becomes of a node whose inputs are in normal form.
  View settle(const ir::Value& x);
  Alignment align(const ir::Node& node, const std::vector<Ints>& labels, const Ints& whole = {});
  /// The order in which the product of `operands` has held these labels before, else `labels` as they are.
  Ints usual_order(const std::vector<Indexed>& operands, const Ints& labels);

  View visit(const ir::Node& node);
  void visit_opaque(const ir::Node& node);
  View visit_reshape(const ir::Node& node);
  View visit_elementwise(const ir::Node& node);
  View visit_reduce(const ir::Node& node);
  View visit_contract(const ir::Node& node);
  View visit_along_axes(const ir::Node& node, const Ints& active);
  View visit_diagonal(const ir::Node& node);
  View visit_embed_diagonal(const ir::Node& node);
  View visit_windows(const ir::Node& node);
  View visit_indexing(const ir::Node& node);
  void visit_check(const ir::Node& node);

  bool differentiable_;
  ir::ValueMap<View> views_;
  std::unordered_map<Hash, ir::Value, Hash::Hasher> nodes_;
  std::unordered_set<int64_t> interned_;
  std::unordered_map<Hash, Ints, Hash::Hasher> orders_;
  std::unordered_set<Hash, Hash::Hasher> checks_;
  int depth_ = 0;
};

}  // namespace plait::rewrite
