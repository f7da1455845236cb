#include "rewrite/algebra/passes.h"
#include "rewrite/cost.h"
#include "rewrite/patterns.h"

// A demand for a diagonal, a slice or a sum travels back from the node that takes it, through each node that all its
// users want narrowed and that commutes with the narrowing. Those nodes are then computed narrow.

namespace plait::rewrite {
namespace {

using namespace ir;

/// The most ways in which one node is narrowed, each of which copies it.
constexpr size_t kMostDemands = 4;

enum class Kind : uint8_t { diagonal, slice, sum };

/// What is wanted of one axis. Only a slice has a start and a step.
struct Cut {
  int64_t axis;
  Size size;
  Size start = 0;
  int64_t step = 1;

  bool operator==(const Cut& other) const {
    return axis == other.axis && step == other.step && provably_equal(size, other.size) &&
           provably_equal(start, other.start);
  }
};

/// Ascends by axis. Narrowing keeps the rank: a summed axis gets size 1, as does the second of a diagonal.
using Demand = std::vector<Cut>;

Shape narrowed_shape(Shape shape, const Demand& demand) {
  for (const Cut& cut : demand) shape[cut.axis] = cut.size;
  return shape;
}

Ints axes_of(const Demand& demand) {
  Ints axes;
  for (const Cut& cut : demand) axes.push_back(cut.axis);
  return axes;
}

/// Two axes of its input that `node` reads only at equal indices, as `x[i, i]` does, if there are any.
Ints tied_axes(const Node& node) {
  if (node.is(kDiagonal)) return node[attr::axes];
  if (!node.is(kSlice)) return {};
  Ints points = sliced_axes(node);
  std::erase_if(points, [&](int64_t axis) { return !provably_equal(node[attr::shape][axis], 1); });
  auto agree = [&](const Shape& items) { return provably_equal(items[points[0]], items[points[1]]); };
  return points.size() == 2 && agree(node[attr::starts]) && agree(node.input(0).shape()) ? points : Ints{};
}

class Narrowing {
 public:
  Narrowing(Editor& editor, Kind kind) : editor_(editor), nodes_(editor.graph().nodes()), kind_(kind) {}

  void run() {
    spread_demands([](const Node&, const Wanted&) { return true; });
    const ValueMap<double> gains = estimate_gains();
    if (std::ranges::none_of(gains, [](const auto& entry) { return entry.second > 0; })) return;
    // Where a gain has been made already, a step that neither gains nor loses keeps the copies apart for later passes.
    spread_demands([&](const Node& node, const Wanted& wanted) {
      const auto gain = gains.find(node.id());
      return gain != gains.end() && (gain->second > 0 || (gain->second == 0 && wanted.is_inherited));
    });

    std::vector<Edit> edits;
    for (const Node* node : nodes_) {
      if (is_narrowed(node->output())) {
        Wanted& wanted = wanted_.at(node->id());
        for (const Demand& demand : wanted.demands) wanted.values.push_back(compute(*node, demand));
      } else if (const Demand own = demand_of(*node); !own.empty() && is_narrowed(node->input(0))) {
        Value part = read(node->input(0), own);
        if (kind_ == Kind::diagonal && node->is(kSlice)) {
          Shape starts = (*node)[attr::starts];
          starts[own[1].axis] = 0;
          part = slice(part, starts, (*node)[attr::shape], (*node)[attr::steps]);
        }
        edits.push_back({node->output(), reshape(part, node->types()[0].shape)});
      }
    }
    editor_.offer(edits, 0);
  }

 private:
  struct Wanted {
    std::vector<Demand> demands;
    /// The uses that want nothing else.
    int uses = 0;
    /// Whether a narrowed node is among them.
    bool is_inherited = false;
    bool is_narrowed = false;
    /// One for each demand, if narrowed.
    Values values;
  };

  bool is_narrowed(const Value& x) const { return wanted_.contains(x.id()) && wanted_.at(x.id()).is_narrowed; }

  /// What `node` itself takes of its input.
  Demand demand_of(const Node& node) const {
    Demand demand;
    if (const Ints axes = kind_ == Kind::diagonal ? tied_axes(node) : Ints{}; !axes.empty()) {
      demand = {{axes[0], node.input(0).shape()[axes[0]]}, {axes[1], 1}};
    } else if (kind_ == Kind::slice && node.is(kSlice)) {
      for (int64_t axis : sliced_axes(node)) {
        demand.push_back({axis, node[attr::shape][axis], node[attr::starts][axis], node[attr::steps][axis]});
      }
    } else if (kind_ == Kind::sum && is_sum(node) && reassociates(node.types()[0].dtype)) {
      for (int64_t axis : node[attr::axes]) demand.push_back({axis, 1});
    }
    return demand;
  }

  Value take(const Value& x, const Demand& demand) const {
    if (demand.empty()) return x;
    const Shape shape = narrowed_shape(x.shape(), demand);
    if (kind_ == Kind::diagonal) return reshape(diagonal(x, demand[0].axis, demand[1].axis), shape);
    if (kind_ == Kind::sum) return reshape(sum(x, axes_of(demand)), shape);
    Value part = x;
    for (const Cut& cut : demand) part = slice_axis(part, cut.axis, cut.start, cut.size, cut.step);
    return part;
  }

  /// How a node meets a demand: from `inputs`, which gives it the `passed` cuts; the `rest` are made afterwards.
  struct Route {
    std::vector<Demand> inputs;
    Demand passed;
    Demand rest;
  };

  /// The inputs to be cut along with `axis` of the result, if it can be passed on.
  Ints inputs_to_cut(const Node& node, const std::vector<Ints>& carried, int64_t axis) const {
    Ints having;
    Ints varying;
    for (int64_t i = 0; i < std::ssize(carried); ++i) {
      if (carried[i][axis] == kMixed) return {};
      if (carried[i][axis] == kAbsent) continue;
      having.push_back(i);
      if (kind_ == Kind::sum && peel(in_order(node.input(i))).has(carried[i][axis])) varying.push_back(i);
    }
    if (kind_ != Kind::sum) return having;
    if (!is_nonempty(node.types()[0].shape[axis])) return {};
    for (const Ints& linear : linear_inputs(node)) {
      if (without(varying, linear).empty() && without(linear, having).empty()) return linear;
    }
    return {};
  }

  Route route(const Node& node, const Demand& demand) const {
    std::vector<Ints> carried;
    for (int64_t i = 0; i < std::ssize(node.inputs()); ++i) carried.push_back(carried_axes(node, i));
    Route route{std::vector<Demand>(carried.size()), {}, {}};
    for (const Cut& cut : demand) {
      const Ints inputs = inputs_to_cut(node, carried, cut.axis);
      (inputs.empty() ? route.rest : route.passed).push_back(cut);
      for (int64_t i : inputs) route.inputs[i].push_back({carried[i][cut.axis], cut.size, cut.start, cut.step});
    }
    for (Demand& input : route.inputs) std::ranges::sort(input, {}, &Cut::axis);
    if (kind_ != Kind::diagonal) return route;

    for (Demand& input : route.inputs) {
      // Only a contraction can tie an axis of one input to an axis of another.
      if (!route.rest.empty() || (input.size() == 1 && !node.is(kContract))) return {{}, {}, demand};
      input = input.size() == 2 ? Demand{{input[0].axis, demand[0].size}, {input[1].axis, 1}} : Demand{};
    }
    return route;
  }

  /// The share of `node`'s work that is left when it is narrowed.
  double share(const Node& node, const Wanted& wanted) const {
    const Shape& shape = node.types()[0].shape;
    double count = 0;
    for (const Demand& demand : wanted.demands) count += elements(narrowed_shape(shape, route(node, demand).passed));
    return count / std::max(elements(shape), 1.0);
  }

  bool can_narrow(const Node& node, const Wanted& wanted) const {
    if (wanted.uses < editor_.uses(node) || wanted.demands.size() > kMostDemands || node.inputs().empty()) return false;
    auto passes = [&](const Demand& demand) { return !route(node, demand).passed.empty(); };
    return node.types().size() == 1 && std::ranges::all_of(wanted.demands, passes) && share(node, wanted) <= 1;
  }

  void want(const Value& x, const Demand& demand) {
    std::vector<Demand>& demands = wanted_[x.id()].demands;
    if (demands.size() <= kMostDemands && std::ranges::find(demands, demand) == demands.end())
      demands.push_back(demand);
  }

  void spread_demands(const std::function<bool(const Node&, const Wanted&)>& may_narrow) {
    wanted_.clear();
    for (auto each = nodes_.rbegin(); each != nodes_.rend(); ++each) {
      const Node& node = **each;
      const auto found = wanted_.find(node.id());
      if (found != wanted_.end() && may_narrow(node, found->second) && can_narrow(node, found->second)) {
        found->second.is_narrowed = true;
        pass_on(node, found->second);
      } else if (const Demand own = demand_of(node); !own.empty()) {
        want(node.input(0), own);
        ++wanted_[node.input(0).id()].uses;
      }
    }
  }

  void pass_on(const Node& node, const Wanted& wanted) {
    std::vector<Route> routes;
    for (const Demand& demand : wanted.demands) routes.push_back(route(node, demand));
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (std::ranges::any_of(routes, [&](const Route& route) { return route.inputs[i].empty(); })) continue;
      for (const Route& route : routes) want(node.input(static_cast<int64_t>(i)), route.inputs[i]);
      Wanted& input = wanted_[node.input(static_cast<int64_t>(i)).id()];
      ++input.uses;
      input.is_inherited = true;
    }
  }

  /// What narrowing each node saves there and behind it, over taking the demands from the whole of it.
  ValueMap<double> estimate_gains() const {
    ValueMap<double> gains;
    auto taking = [&](const Value& x) {
      return kind_ == Kind::sum ? streaming_cost(elements(x.shape()), x.dtype()) : 0;
    };
    for (const Node* node : nodes_) {
      if (!is_narrowed(node->output())) continue;
      const Wanted& wanted = wanted_.at(node->id());
      const double left = share(*node, wanted);
      // Summing the terms of a difference apart costs accuracy, which one elementwise operation is not worth.
      const bool counts = kind_ != Kind::sum || !is_any(*node, {&kAdd, &kSub});
      double gain = ((counts ? cost(*node) : 0) + (is_view(*node) ? 0 : taking(node->output()))) * (1 - left);
      const Route first = route(*node, wanted.demands[0]);
      for (size_t i = 0; i < first.inputs.size(); ++i) {
        const Value& input = node->input(static_cast<int64_t>(i));
        if (first.inputs[i].empty()) continue;
        if (!is_view(*node)) gain -= taking(peel(in_order(input)).value);
        if (gains.contains(input.id())) gain += std::max(gains.at(input.id()), 0.0) / editor_.uses(input.node());
      }
      gains.emplace(node->id(), gain);
    }
    return gains;
  }

  Value read(const Value& x, const Demand& demand) const {
    if (demand.empty() || !is_narrowed(x)) return take(x, demand);
    const Wanted& wanted = wanted_.at(x.id());
    return wanted.values[std::ranges::find(wanted.demands, demand) - wanted.demands.begin()];
  }

  static Value diagonal_of_contraction(const Node& node, const Values& inputs, const Route& route) {
    const int64_t label = node[attr::result][route.passed[0].axis];
    const int64_t twin = node[attr::result][route.passed[1].axis];
    auto operand = [&](int i, Ints labels) {
      std::ranges::replace(labels, twin, label);
      const Ints dropped = route.inputs[i].empty() ? Ints{} : Ints{route.inputs[i][1].axis};
      return Indexed{reshape(inputs[i], omit(inputs[i].shape(), dropped)), omit(labels, dropped)};
    };
    return multiply(operand(0, node[attr::left]), operand(1, node[attr::right]), without(node[attr::result], {twin}))
        .value;
  }

  Value compute(const Node& node, const Demand& demand) const {
    const Route path = route(node, demand);
    const Shape shape = narrowed_shape(node.types()[0].shape, path.passed);
    if (kind_ == Kind::sum && node.is(kReduce) && !is_narrowed(node.input(0))) {
      const Ints axes = both(range(node.input(0).rank()), join(node[attr::axes], axes_of(path.inputs[0])));
      return reshape(sum(node.input(0), axes), shape);
    }
    Values inputs;
    for (int64_t i = 0; i < std::ssize(node.inputs()); ++i) {
      inputs.push_back(read(node.input(i), path.inputs[i]));
      if (kind_ != Kind::sum) continue;
      // An input that only repeats along a summed axis is needed once.
      for (int64_t axis : pick(carried_axes(node, i), axes_of(path.passed))) {
        if (axis >= 0) inputs[i] = slice_axis(inputs[i], axis, 0, 1);
      }
    }
    if (kind_ == Kind::diagonal && node.is(kContract))
      return reshape(diagonal_of_contraction(node, inputs, path), shape);

    Attributes attributes = node.attributes();
    if (is_any(node, {&kBroadcast, &kReshape, &kSlice, &kFold})) attributes = attributes.with(attr::shape(shape));
    const Value result = apply(node.primitive(), std::move(inputs), std::move(attributes));
    if (provably_equal(result.shape(), shape)) return take(result, path.rest);
    // A transpose has swapped the axes of a diagonal.
    Ints axes = range(result.rank());
    std::swap(axes[demand[0].axis], axes[demand[1].axis]);
    return transpose(result, axes);
  }

  Editor& editor_;
  const Nodes& nodes_;
  Kind kind_;
  ValueMap<Wanted> wanted_;
};

}  // namespace

void narrow_to_diagonals(Editor& editor) { Narrowing(editor, Kind::diagonal).run(); }
void narrow_to_slices(Editor& editor) { Narrowing(editor, Kind::slice).run(); }
void sum_early(Editor& editor) { Narrowing(editor, Kind::sum).run(); }

}  // namespace plait::rewrite
