#include "rewrite/algebra/editor.h"

#include "rewrite/cost.h"

namespace plait::rewrite {

using namespace ir;

Editor::Editor(Graph graph, Simplifier& simplifier) : graph_(std::move(graph)), simplifier_(simplifier) { count_all(); }

void Editor::count_all() {
  uses_.clear();
  replacements_.clear();
  for (const Node* node : graph_.nodes()) {
    for (const Value& input : node->inputs()) ++uses_[input.node().id()];
  }
  for (const Values* roots : {&graph_.parameters(), &graph_.results(), &graph_.effects()}) {
    for (const Value& root : *roots) ++uses_[root.node().id()];
  }
}

int Editor::uses(const Node& node) const {
  const auto found = uses_.find(node.id());
  return found == uses_.end() ? 0 : found->second;
}

double Editor::count(Values values, int change) {
  double total = 0;
  while (!values.empty()) {
    const Value x = std::move(values.back());
    values.pop_back();
    const auto uses = uses_[x.node().id()] += change;
    if (uses != (change > 0 ? 1 : 0)) continue;
    if (const auto found = replacements_.find(x.id()); found != replacements_.end()) {
      values.push_back(found->second);
    } else {
      total += cost(x.node());
      values.insert(values.end(), x.node().inputs().begin(), x.node().inputs().end());
    }
  }
  return total;
}

bool Editor::offer(std::span<const Edit> edits, double margin) {
  Values originals;
  Values replacements;
  Values released;
  double removed = 0;
  for (const Edit& edit : edits) {
    const Node& node = edit.original.node();
    const Value replacement = simplifier_(edit.replacement);
    if (!is_intact(node) || replacement == edit.original) continue;
    originals.push_back(edit.original);
    replacements.push_back(replacement);
    released.insert(released.end(), node.inputs().begin(), node.inputs().end());
    removed += cost(node);
  }
  const double added = count(replacements, 1);
  for (size_t i = 0; i < originals.size(); ++i) replacements_.emplace(originals[i].id(), replacements[i]);
  removed += count(released, -1);
  if (added < removed * (1 - margin)) return true;

  count(released, 1);
  for (const Value& original : originals) replacements_.erase(original.id());
  count(replacements, -1);
  return false;
}

Graph Editor::edited() const {
  EffectScope scope;
  ValueMap<Value> copies;
  for (const Value& parameter : graph_.parameters()) copies.emplace(parameter.id(), parameter);
  auto copies_of = [&](Values values) {
    for (Value& x : values) x = copies.at(x.id());
    return values;
  };
  auto copy = [&](const Node& node) {
    const Values outputs = reapply(node, copies_of(node.inputs()));
    for (int64_t i = 0; i < std::ssize(outputs); ++i) copies.emplace(node.id() + i, outputs[i]);
  };
  // What a replacement shares with later nodes is copied as it was, so that no two edits can form a cycle.
  auto copy_behind = [&](const Value& root) {
    for (Values stack = {root}; !stack.empty();) {
      const Value x = stack.back();
      const size_t height = stack.size();
      if (!copies.contains(x.id())) {
        std::ranges::copy_if(x.node().inputs(), std::back_inserter(stack),
                             [&](const Value& input) { return !copies.contains(input.id()); });
        if (stack.size() > height) continue;
        copy(x.node());
      }
      stack.pop_back();
    }
    return copies.at(root.id());
  };

  for (const Node* node : graph_.nodes()) {
    if (const auto found = replacements_.find(node->id()); found != replacements_.end()) {
      copies.insert_or_assign(node->id(), copy_behind(found->second));
    } else if (!copies.contains(node->id())) {
      copy(*node);
    }
  }
  return {graph_.parameters(), copies_of(graph_.results()), scope.take()};
}

bool Editor::commit() {
  if (replacements_.empty()) return false;
  Graph result = simplifier_(edited());
  const bool pays = cost(result) < cost(graph_);
  if (pays) graph_ = std::move(result);
  count_all();
  return pays;
}

}  // namespace plait::rewrite
