#include "compiler/layout_costs.h"

#include <limits>

#include "compiler/cost.h"
#include "compiler/fuse.h"
#include "compiler/regions/links.h"
#include "compiler/sizes.h"
#include "primitives/builder.h"

namespace plait::compiler {
namespace {

using namespace ir;

constexpr double kNever = std::numeric_limits<double>::infinity();

/// What one node and all after it pay for the layout of one input, in cycles per element of that input.
class Reader {
 public:
  Reader(const Node& node, AxisCosts after, const Machine& machine)
      : node_(node), after_(std::move(after)), links_(links_of(node)), machine_(machine) {}

  double cost(int input, int64_t axis) const {
    const Value& value = node_.inputs()[input];
    if (node_.is(kBroadcast)) return 0;  // Its input is much the smaller.
    if (node_.is(kContract)) return contraction(input, axis);
    if (is_view(node_)) return view(axis);
    const double runs = short_runs(value, axis);
    if (node_.is(kFold) && contains(node_[attr::axes], axis)) {
      // Windows that touch are added in turn, and each sum waits for the store of the one before.
      return node_[attr::steps][position(node_[attr::axes], axis)] == 1 ? cost::kTransposition / 2 + runs + after_[axis]
                                                                        : kNever;
    }
    if (node_.is(kConcat) || node_.is(kUpdateSlice)) return runs + onward(value, axis);
    for (const Link& link : links_) {
      if (link.inputs[input] != axis) continue;
      if (link.combiner) return node_.is(kReduce) ? runs + cost::kLaneFold / amount(link.extent) : kNever;
      if (is_loopable(node_) || node_.is(kFold) || node_.is(kScatter)) return runs + onward(value, link.output);
    }
    return !is_loopable(node_) && !node_.is(kFold) && axis == value.rank() - 1 ? 0 : kNever;
  }

 private:
  /// The result's cost, shared among the inputs that have a say in its layout.
  double onward(const Value& input, int64_t result_axis) const {
    double all = 0;
    for (const Value& each : node_.inputs())
      all += each.is(kBroadcast) || each.is(kZeros) ? 0 : cost::elements(each.type());
    const double result = cost::elements(node_.types()[0]);
    return after_[result_axis] * result / std::max(all, cost::elements(input.type()));
  }

  /// The cost of leaving vectors part empty, and of starting the loop over and over.
  double short_runs(const Value& input, int64_t axis) const {
    auto has_own_strides = [](const Value& each) { return is_view(each.node()) && !each.node().is_constant(); };
    if (node_.primitive().elementwise && std::none_of(node_.inputs().begin(), node_.inputs().end(), has_own_strides))
      return 0;
    const int64_t extent = estimate(input.shape()[axis]);
    const int64_t lanes = machine_.lanes(input.dtype());
    return static_cast<double>(2 + ceil_div(extent, lanes)) / static_cast<double>(extent);
  }

  double view(int64_t axis) const {
    const Value& input = node_.input(0);
    const double growth = cost::elements(node_.types()[0]) / cost::elements(input.type());
    for (const Link& link : links_) {
      if (link.inputs[0] == axis) return growth * after_[link.output];
    }
    if (node_.is(kSlice)) return growth * (node_[attr::steps][axis] == 1 ? after_[axis] : cost::kStrided);
    if (node_.is(kWindows)) {
      const int64_t which = position(node_[attr::axes], axis);
      if (which < 0) return 0;
      return growth * after_[node_[attr::steps][which] == 1 ? axis : input.rank() + which];
    }
    if (node_.is(kReshape)) {
      // It stays the innermost if it ends where an axis of the result does.
      const Ints from = contiguous_strides(estimates(input.shape()));
      const Ints to = contiguous_strides(estimates(node_.types()[0].shape));
      return contains(to, from[axis]) ? after_[position(to, from[axis])] : kNever;
    }
    return growth * cost::kStrided;
  }

  /// One factor is read in vectors, along an axis of its own that is then the result's innermost. The other may have
  /// any layout, except that neither has its batch innermost.
  double contraction(int input, int64_t axis) const {
    const double own = cost::elements(node_.inputs()[input].type());
    const double other = cost::elements(node_.inputs()[1 - input].type());
    double least = kNever;
    for (const Link& link : links_) {
      const bool is_batch = !link.combiner && link.inputs[input] == axis && link.inputs[1 - input] != kWhole;
      if (is_batch) return kNever;
    }
    for (const Link& link : links_) {
      if (link.combiner || (link.inputs[0] != kWhole && link.inputs[1] != kWhole)) continue;
      const double packing = link.inputs[input] == kWhole ? other / 4 : link.inputs[input] == axis ? 0 : own;
      const double idle =
          std::max(1.0 / amount(link.extent) - 1.0 / static_cast<double>(machine_.lanes(node_.types()[0].dtype)), 0.0);
      const double per_result = after_[link.output] + idle * cost::depth(node_) / 2;
      least = std::min(least, packing * cost::kTransposition + per_result * cost::elements(node_.types()[0]));
    }
    return least / own;
  }

  const Node& node_;
  AxisCosts after_;
  std::vector<Link> links_;
  const Machine& machine_;
};

/// Relative to the cheapest axis, and at most what a copy into that one's layout would cost.
AxisCosts normalized(AxisCosts costs, const Shape& shape) {
  double least = kNever;
  for (size_t axis = 0; axis < costs.size(); ++axis) least = is_one(shape[axis]) ? least : std::min(least, costs[axis]);
  for (size_t axis = 0; axis < costs.size(); ++axis) {
    costs[axis] = least == kNever || is_one(shape[axis]) ? 0 : std::min(costs[axis] - least, 2 * cost::kTransposition);
  }
  return costs;
}

}  // namespace

AxisCosts costs_of_reaching(const View& target) {
  AxisCosts costs;
  for (Size stride : target.strides) costs.push_back(is_one(stride) ? 0 : cost::kTransposition);
  return costs;
}

LayoutCosts::LayoutCosts(const Graph& graph, const std::vector<AxisCosts>& results, const Machine& machine) {
  for (size_t i = 0; i < results.size(); ++i) add(graph.results()[i], results[i]);
  for (auto each = graph.nodes().rbegin(); each != graph.nodes().rend(); ++each) {
    const Node& node = **each;
    if (node.is(kTiles)) {
      add_region(node, machine);
    } else if (!has_effect(node) && cost::elements(node.types()[0]) > 0) {
      const Reader reader(node, of(node.output()), machine);
      for (int input = 0; input < std::ssize(node.inputs()); ++input) {
        const Value& value = node.input(input);
        if (value.rank() < 2 || value.is(kBroadcast) || cost::elements(value.type()) == 0) continue;
        AxisCosts costs;
        for (int64_t axis = 0; axis < value.rank(); ++axis) costs.push_back(reader.cost(input, axis));
        add(value, costs);
      }
    }
  }
}

void LayoutCosts::add_region(const Node& node, const Machine& machine) {
  const Region& region = region_of(node);
  if (!region.body) return;
  std::vector<AxisCosts> results;
  for (const Value& output : node.outputs()) results.push_back(of(output));
  const LayoutCosts inside(*region.body, results, machine);
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    AxisCosts costs = inside.of(region.body->parameters()[i]);
    if (region.input_axes[i] == kWhole) continue;
    if (is_one(region.tile_extent)) costs[region.input_axes[i]] = kNever;
    add(node.inputs()[i], costs);
  }
}

void LayoutCosts::add(const Value& value, const AxisCosts& costs) {
  AxisCosts& sum = sums_.try_emplace(value.id(), costs.size()).first->second;
  const AxisCosts terms = normalized(costs, value.shape());
  std::transform(sum.begin(), sum.end(), terms.begin(), sum.begin(), std::plus());
}

AxisCosts LayoutCosts::of(const Value& value) const {
  const auto found = sums_.find(value.id());
  return found == sums_.end() ? AxisCosts(value.rank()) : normalized(found->second, value.shape());
}

Ints LayoutCosts::cheapest_order(const Value& value) const {
  const AxisCosts costs = of(value);
  for (int64_t axis = value.rank() - 1; axis >= 0; --axis) {
    if (!is_one(value.shape()[axis]) && costs[axis] == 0) return join(complement({axis}, value.rank()), {axis});
  }
  return range(value.rank());
}

}  // namespace plait::compiler
