#include "cpu/program/pieces.h"

#include <span>
#include <unordered_set>

#include "compiler/view.h"

namespace plait::cpu {
namespace {

constexpr size_t kPieceNodes = 4096;

/// Rebuilds a graph piece by piece, and holds only the values that are still to be read.
class Progress {
 public:
  explicit Progress(const ir::Graph& graph) : reads_left_(ir::count_uses(graph)) {}

  /// Accounts for one read of each of `originals`.
  ir::Values read(const ir::Values& originals) {
    ir::Values values;
    for (const ir::Value& original : originals) {
      values.push_back(current_.at(original.id()));
      if (--reads_left_[original.id()] == 0) current_.erase(original.id());
    }
    return values;
  }

  void rebuild(std::span<const ir::Node* const> piece) {
    made_.clear();
    for (const ir::Node* node : piece) {
      int64_t id = node->id();
      for (ir::Value& output : ir::reapply(*node, read(node->inputs()))) {
        if (reads_left_.contains(id)) current_.emplace(made_.emplace_back(id), std::move(output));
        ++id;
      }
    }
  }

  /// Puts arrays in place of what the latest piece has left to be read. A view may be far larger than what it shows,
  /// and so stays a view.
  void compute(ir::Values effects, const Evaluator& evaluate) {
    std::erase_if(made_, [&](int64_t id) { return !current_.contains(id); });
    ir::Values live, wanted;
    std::unordered_set<int64_t> seen;
    for (const int64_t id : made_) {
      const ir::Value* base = &live.emplace_back(current_.at(id));
      while (compiler::is_view(base->node())) base = &base->node().input(0);
      const bool is_leaf = base->node().inputs().empty() && !ir::has_effect(base->node());
      if (!is_leaf && seen.insert(base->id()).second) wanted.push_back(*base);
    }
    ir::Values captures;
    for (Array& array : evaluate({{}, wanted, std::move(effects)})) captures.push_back(ir::capture(std::move(array)));
    live = ir::call(ir::Graph(wanted, live), captures);
    for (size_t i = 0; i < made_.size(); ++i) current_[made_[i]] = std::move(live[i]);
  }

 private:
  // All three go by the ids of the original values.
  ir::ValueMap<int> reads_left_;
  ir::ValueMap<ir::Value> current_;
  std::vector<int64_t> made_;
};

}  // namespace

ir::Graph run_up_to_last_piece(const ir::Graph& graph, const Evaluator& evaluate) {
  Progress progress(graph);
  ir::EffectScope effects;
  std::span rest(graph.nodes());
  for (; rest.size() > kPieceNodes; rest = rest.subspan(kPieceNodes)) {
    progress.rebuild(rest.first(kPieceNodes));
    progress.compute(effects.take(), evaluate);
  }
  progress.rebuild(rest);
  return {{}, progress.read(graph.results()), effects.take()};
}

}  // namespace plait::cpu
