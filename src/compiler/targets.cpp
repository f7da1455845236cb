#include "compiler/targets.h"

#include "compiler/fuse.h"
#include "primitives/builder.h"

namespace plait::compiler {

bool is_sum_of_rows(const ir::Node& node) {
  return node.is(ir::kScatter) && node[ir::attr::combiner] == ir::Combiner::add && node.input(0).is(ir::kZeros);
}

Targets::Targets(const ir::Graph& graph, const ir::ValueMap<int>& uses, const std::vector<Target>& results,
                 const LayoutCosts& layouts, PlanBuilder& builder)
    : uses_(uses) {
  for (size_t i = 0; i < results.size(); ++i) in_place_.push_back(offer(graph.results()[i], results[i]));

  for (auto each = graph.nodes().rbegin(); each != graph.nodes().rend(); ++each) {
    const ir::Node& node = **each;
    const ir::Value result = node.output();
    if (node.is(ir::kConcat)) {
      const View whole = targets_.contains(result.id())
                             ? of(result)->view
                             : builder.allocate(result.dtype(), result.shape(), layouts.cheapest_order(result));
      targets_.emplace(result.id(), Target{whole});
      const int64_t axis = node[ir::attr::axis];
      Size start = 0;
      for (const ir::Value& part : node.inputs()) {
        const Size size = part.shape()[axis];
        // A part with other readers would be slow for them, and could be overwritten by an update of the whole.
        if (uses_.at(part.id()) == 1) offer(part, {sliced(whole, axis, start, size)});
        start += size;
      }
    }
    const std::optional<Target> target = of(result);
    if (!target) continue;
    if (node.is(ir::kUpdateSlice) || node.is(ir::kScatter)) {
      if (uses_.at(node.input(0).id()) == 1) offer(node.input(0), *target);
    } else if (node.is(ir::kAdd) && target->accumulation == ir::Combiner::add) {
      // Terms that come through memory anyway each add themselves.
      auto separate = [&](const ir::Value& term) {
        return can_accumulate(term) && (term.is(ir::kAdd) || !term.node().primitive().elementwise);
      };
      if (!std::all_of(node.inputs().begin(), node.inputs().end(), separate)) continue;
      for (const ir::Value& term : node.inputs()) offer(term, *target);
      done_by_inputs_.insert(node.id());
    }
  }
}

std::optional<Target> Targets::of(const ir::Value& value) const {
  const auto found = targets_.find(value.id());
  return found == targets_.end() ? std::nullopt : std::optional(found->second);
}

bool Targets::can_accumulate(const ir::Value& value) const {
  return uses_.at(value.id()) == 1 &&
         (is_loopable(value.node()) || value.is(ir::kContract) || is_sum_of_rows(value.node()));
}

/// Looks through transposes and reshapes, whose views then come out as the target by themselves.
bool Targets::offer(const ir::Value& value, const Target& target) {
  ir::Value source = value;
  View view = target.view;
  while (source.is(ir::kTranspose) || source.is(ir::kReshape)) {
    const ir::Node& node = source.node();
    const ir::Value input = node.input(0);
    const std::optional<View> inverse = node.is(ir::kReshape)
                                            ? reshaped(view, input.shape())
                                            : transposed(view, inverse_permutation(node[ir::attr::axes]));
    if (target.accumulation) return false;
    // A reshape that may need a copy makes it straight into the target.
    const bool is_shared = uses_.at(input.id()) > 1;
    const bool is_elsewhere = is_view(input.node()) && !input.is(ir::kTranspose) && !input.is(ir::kReshape);
    if (node.is(ir::kReshape) && (is_shared || is_elsewhere)) return targets_.emplace(source.id(), Target{view}).second;
    if (!inverse || is_shared) return false;
    view = *inverse;
    source = input;
  }
  if (is_view(source.node()) || source.node().inputs().empty()) return false;
  if (target.accumulation && !can_accumulate(source)) return false;
  return targets_.emplace(source.id(), Target{view, target.accumulation}).second;
}

}  // namespace plait::compiler
