#include "cpu/program/trace.h"

#include "core/require.h"
#include "core/size_expression.h"
#include "ir/value_table.h"
#include "primitives/constants.h"
#include "primitives/elementwise.h"
#include "rewrite/passes.h"
#include "transforms/control_flow.h"
#include "transforms/custom_call.h"

namespace plait::cpu {
namespace {

/// Every run compares a folded table with the one that it was folded from.
constexpr int64_t kLargestFoldedTable = 256;

/// The literals behind constant exponents that a plan would multiply out. Those are few, and worth a plan each.
std::unordered_set<int64_t> simple_exponents(const ir::Graph& graph) {
  ir::Values exponents;
  for (const ir::Node* node : graph.nodes()) {
    if (node->is(ir::kPow) && node->input(1).node().is_constant()) exponents.push_back(node->input(1));
  }
  std::unordered_set<int64_t> literals;
  for (const ir::Node* node : exponents.empty() ? ir::Nodes{} : ir::nodes_behind(exponents)) {
    if (node->is(ir::kLiteral) && rewrite::is_simple_exponent((*node)[ir::attr::number])) literals.insert(node->id());
  }
  return literals;
}

}  // namespace

std::string_view Leaf::foldable() const {
  const char* bytes = reinterpret_cast<const char*>(data());
  if (array == nullptr) return {bytes, element.size()};
  if (!is_integer(array->dtype) || array->numel() > kLargestFoldedTable || !array->is_contiguous()) return {};
  return {bytes, static_cast<size_t>(array->numel() * itemsize(array->dtype))};
}

Trace::Trace(const ir::Values& parameters, const ir::Values& results, const ir::Values& effects)
    : graph_(parameters, results, effects) {
  // A custom call's rules are fresh in every recording, so they must not reach the key.
  if (ir::may_have_calls(graph_)) graph_ = ir::inline_calls(graph_);

  exponents_ = simple_exponents(graph_);

  HashBuilder key;
  ir::ValueTable<int64_t> numbers(parameters.size(), graph_.nodes());
  int64_t count = 0;
  auto add_type = [&](const ir::Type& type) {
    key.add(static_cast<int64_t>(type.dtype));
    hash_into(key, type.shape);
  };
  auto add_uses = [&](const ir::Values& values) {
    key.add(std::ssize(values));
    for (const ir::Value& value : values) key.add(*numbers.find(value.id()));
  };

  key.add(std::ssize(parameters));
  for (const ir::Value& parameter : graph_.parameters()) {
    numbers.set(parameter.id(), count++);
    add_type(parameter.type());
  }
  key.add(std::ssize(graph_.nodes()));
  for (const ir::Node* node : graph_.nodes()) {
    if (node->is(ir::kParameter)) {
      fail<TraceError>("a tensor's value is not available because it {}", (*node)[ir::attr::role]);
    }
    key.add(reinterpret_cast<intptr_t>(&node->primitive()));
    if (is_leaf(*node)) {
      Leaf& leaf = leaves_.emplace_back();
      add_type(node->types()[0]);
      if (node->is(ir::kLiteral)) {
        (*node)[ir::attr::number].store(leaf.element.data(), node->types()[0].dtype);
      } else {
        leaf.array = &ir::captured_array(*node);
        key.add(leaf.array->strides);
      }
    } else {
      add_uses(node->inputs());
      node->attributes().hash_into(key);
    }
    for (int64_t i = 0; i < std::ssize(node->types()); ++i) numbers.set(node->id() + i, count++);
  }
  add_uses(graph_.results());
  add_uses(graph_.effects());
  key_ = key.finish();
}

bool Trace::is_leaf(const ir::Node& node) const {
  return node.is(ir::kCapture) || (node.is(ir::kLiteral) && !exponents_.contains(node.id()));
}

ir::Graph Trace::structure() const {
  // Fresh parameters, since the recorded ones may be nodes that keep the caller's memory alive.
  ir::Values parameters;
  for (const ir::Value& original : graph_.parameters()) parameters.push_back(ir::parameter(original.type()));
  ir::EffectScope scope;
  ir::Values results = ir::call(graph_, ir::Values(parameters), [&](const ir::Node& node, ir::Values inputs) {
    if (!is_leaf(node)) return ir::reapply(node, std::move(inputs));
    return ir::Values{parameters.emplace_back(ir::parameter(node.types()[0]))};
  });
  return ir::prune_control_flow({std::move(parameters), std::move(results), scope.take()});
}

}  // namespace plait::cpu
