#include "rewrite/algebra/editor.h"

#include "rewrite/cost.h"

namespace plait::rewrite {

using namespace ir;

namespace {

/// One check for all of `risks`. Those of one shape are combined first, so that a batch is reduced only once.
void check_risks(const Values& risks) {
  if (risks.empty()) return;
  Values by_shape;
  for (const Value& risk : risks) {
    const auto like =
        std::ranges::find_if(by_shape, [&](const Value& other) { return provably_equal(other.type(), risk.type()); });
    if (like == by_shape.end()) {
      by_shape.push_back(risk);
    } else {
      *like = *like | risk;
    }
  }
  Value any = literal(false, bool_);
  for (const Value& risk : by_shape) any = any | reduce(risk, range(risk.rank()), Combiner::max);
  apply(kCheck, {~any},
        {attr::failure(Failure::shortcut), attr::message("factors overflow or sums cancel"), attr::location("")});
}

}  // namespace

Editor::Editor(Graph graph, Simplifier& simplifier, Shortcuts shortcuts)
    : graph_(std::move(graph)), simplifier_(simplifier), shortcuts_(shortcuts) {
  count_all();
}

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
      values.insert(values.end(), found->second.begin(), found->second.end());
    } else {
      total += cost(x.node());
      values.insert(values.end(), x.node().inputs().begin(), x.node().inputs().end());
    }
  }
  return total;
}

bool Editor::offer(std::span<const Edit> edits, double margin) {
  std::vector<std::pair<int64_t, Values>> pending;
  Values needed;
  Values released;
  Values obsolete;
  double removed = 0;
  for (const Edit& edit : edits) {
    const Node& node = edit.original.node();
    Values values = {simplifier_(edit.replacement)};
    if (!is_intact(node) || values[0] == edit.original) continue;
    for (const Value& risk : edit.risks) values.push_back(simplifier_(risk));
    needed = join(std::move(needed), values);
    released = join(std::move(released), node.inputs());
    obsolete = join(std::move(obsolete), edit.obsolete);
    pending.emplace_back(node.id(), std::move(values));
    removed += cost(node);
  }
  const double added = count(needed, 1);
  replacements_.insert(pending.begin(), pending.end());
  removed += count(released, -1);
  auto is_needed = [&](const Value& x) { return uses(x.node()) > 0; };
  if (added < removed * (1 - margin) && std::ranges::none_of(obsolete, is_needed)) return true;

  count(released, 1);
  for (const auto& [id, values] : pending) replacements_.erase(id);
  count(needed, -1);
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

  Values risks;
  for (const Node* node : graph_.nodes()) {
    // No other check may fail because of a value that is not to be trusted.
    if (has_effect(*node)) check_risks(std::exchange(risks, {}));
    if (const auto found = replacements_.find(node->id()); found != replacements_.end()) {
      const Values& values = found->second;
      if (uses(*node) > 0) std::transform(values.begin() + 1, values.end(), std::back_inserter(risks), copy_behind);
      copies.insert_or_assign(node->id(), copy_behind(values[0]));
    } else if (!copies.contains(node->id())) {
      copy(*node);
    }
  }
  check_risks(risks);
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
