#pragma once

#include <optional>
#include <span>

#include "rewrite/shortcuts.h"
#include "rewrite/simplify/simplifier.h"

namespace plait::rewrite {

/// `replacement` has the elements of `original`, and is made from values that do not depend on it.
struct Edit {
  ir::Value original;
  ir::Value replacement;
  /// Bools. If any element is true when the graph runs, `replacement` is not to be trusted.
  ir::Values risks = {};
  /// What nothing may need any more once the edit is taken.
  ir::Values obsolete = {};
};

/// Takes the edits that make a graph cheaper. It counts references, so an edit pays nothing for what the graph
/// computes anyway, and is credited with all that it leaves unused.
class Editor {
 public:
  /// `simplifier` has made `graph`.
  Editor(ir::Graph graph, Simplifier& simplifier, Shortcuts shortcuts);

  /// As it was before the pending edits.
  const ir::Graph& graph() const { return graph_; }
  Simplifier& simplifier() const { return simplifier_; }
  Shortcuts shortcuts() const { return shortcuts_; }
  /// How often `node` is read, after the pending edits.
  int uses(const ir::Node& node) const;
  /// Whether `node` is still computed, and from its own inputs.
  bool is_intact(const ir::Node& node) const { return uses(node) > 0 && !replacements_.contains(node.id()); }

  /// Takes all of `edits` if they save more than `margin` of the cost that they remove, else none.
  bool offer(std::span<const Edit> edits, double margin);
  /// Applies the pending edits, and says whether the graph has changed.
  bool commit();

 private:
  /// Adds `change`, 1 or -1, to the uses of each of `values`, and gives the cost of what comes to life or dies.
  double count(ir::Values values, int change);
  void count_all();
  ir::Graph edited() const;

  ir::Graph graph_;
  Simplifier& simplifier_;
  Shortcuts shortcuts_;
  /// By node id. The parameters count too, so that nothing behind them is visited.
  ir::ValueMap<int> uses_;
  /// Each is followed by its risks.
  ir::ValueMap<ir::Values> replacements_;
};

}  // namespace plait::rewrite
