#include "rewrite/optimize.h"

#include <unordered_set>

#include "rewrite/algebra/passes.h"
#include "rewrite/passes.h"
#include "rewrite/patterns.h"
#include "rewrite/settle_sizes.h"

namespace plait::rewrite {
namespace {

using namespace ir;

/// One pass opens the way for another, as when a sum of a product becomes a contraction. This bounds the time.
constexpr int kMostRounds = 6;

using Pass = void (*)(Editor&);

/// Says whether any of `passes` has changed the graph.
bool run(Editor& editor, std::initializer_list<Pass> passes) {
  bool has_changed = false;
  size_t idle = 0;
  for (size_t step = 0; step < kMostRounds * passes.size() && idle < passes.size(); ++step) {
    passes.begin()[step % passes.size()](editor);
    idle = editor.commit() ? 0 : idle + 1;
    has_changed |= idle == 0;
  }
  return has_changed;
}

/// Whether `nodes` may hold a second derivative through a matrix product, which reads the matrix four times. Every
/// derivative asks this, so it has to be quick.
bool may_hold_hessian(const Nodes& nodes) {
  if (std::ranges::none_of(nodes, [](const Node* node) { return node->is(kVariable); })) return false;
  ValueMap<int> reads;
  auto is_fourth_read = [&](const Value& x) { return ++reads[x.id()] == 4; };
  return std::ranges::any_of(nodes, [&](const Node* node) {
    return node->is(kDiagonal) || (node->is(kContract) && std::ranges::any_of(node->inputs(), is_fourth_read));
  });
}

}  // namespace

Graph optimize(const Graph& graph, const Folder& fold, Shortcuts shortcuts, int64_t steps) {
  Simplifier simplify;
  Graph current = simplify(graph);
  auto adopt = [&](const std::optional<Graph>& changed) {
    if (changed) current = simplify(*changed);
  };
  // The algebra knows products, but not powers.
  adopt(expand_powers(current));

  Editor editor(current, simplify, shortcuts);
  // A trace collapses only while the forward and the backward pass still mirror each other.
  run(editor, {narrow_to_diagonals, narrow_to_slices, transpose_inner_products});
  run(editor, {merge_products, split_concatenations, keep_factored, sum_early, narrow_to_diagonals, narrow_to_slices,
               collect_factors});

  current = editor.graph();
  adopt(share_spectra(current));
  adopt(unroll_factorizations(current, steps));
  adopt(fold_constants(current, fold));
  adopt(expand_powers(current));
  adopt(use_reciprocals(current));
  return orient_results(current);
}

Values optimize_for_differentiation(const Values& inputs, const Values& outputs) {
  int64_t first_id = 0;
  for (const Value& input : inputs) first_id = std::max(first_id, input.id() + 1);
  const Nodes nodes = nodes_behind(outputs, first_id);
  if (!may_hold_hessian(nodes)) return outputs;

  // What is older, or has had its effect, hides behind a parameter, so that no rewrite bypasses it.
  Values leaves;
  Values parameters;
  std::unordered_set<int64_t> seen;
  auto hide = [&](const Value& x) {
    const bool is_leaf = x.id() < first_id || x.is(kParameter) || has_effect(x.node());
    if (!is_leaf || !seen.insert(x.id()).second) return;
    leaves.push_back(x);
    parameters.push_back(parameter(x.type()));
  };
  for (const Node* node : nodes) std::ranges::for_each(node->inputs(), hide);
  std::ranges::for_each(outputs, hide);

  const Graph body(parameters, call(Graph(leaves, outputs), parameters));
  if (!is_settled(body)) return outputs;
  Simplifier simplify(/*differentiable=*/true);
  Editor editor(simplify(body), simplify, Shortcuts::none);
  const bool has_changed = run(editor, {narrow_to_diagonals, narrow_to_slices, transpose_inner_products, sum_early});
  return has_changed ? call(editor.graph(), leaves) : outputs;
}

}  // namespace plait::rewrite
