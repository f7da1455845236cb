#include "compiler/regions/lower_tiles.h"

#include "compiler/lower.h"
#include "compiler/regions/lower_lanes.h"
#include "compiler/schedule_loop.h"
#include "core/axes.h"
#include "core/pool.h"

namespace plait::compiler {
namespace {

class TileLowering {
 public:
  TileLowering(const Region& region, const std::vector<View>& inputs, PlanBuilder& builder)
      : region_(region), builder_(builder) {
    tiles_.tile_extent = region.tile_extent;
    tiles_.count = region.whole_tiles;
    tiles_.groups = group_count();
    tiles_.in_lanes = !region.body;
    for (size_t i = 0; i < inputs.size(); ++i) add_port(inputs[i], region.input_axes[i]);
  }

  /// The order of each result's axes in which the body would leave it, given what its readers would lose.
  std::vector<Ints> natural_orders(std::vector<AxisCosts> costs) {
    // A sum is put in order once, and not for every tile.
    for (size_t i = 0; i < costs.size(); ++i) {
      if (region_.outputs[i].combiner) std::fill(costs[i].begin(), costs[i].end(), 0);
    }
    PlanBuilder inner = body_builder();
    const Hoister hoister = hoister_for(inner);
    std::vector<Ints> orders;
    for (View result : lower_freely(*region_.body, arguments(inner, region_.tile_extent), costs, inner, &hoister)) {
      for (size_t axis = 0; axis < result.shape.size(); ++axis) {
        if (is_one(result.shape[axis])) result.strides[axis] = std::numeric_limits<int64_t>::max();
      }
      orders.push_back(memory_order({&result.strides}, std::ssize(result.shape)));
    }
    return orders;
  }

  std::vector<View> lower(const std::vector<std::optional<Target>>& targets, const std::vector<Ints>& orders) {
    std::vector<View> outputs;
    for (size_t i = 0; i < targets.size(); ++i)
      outputs.push_back(add_output(region_.outputs[i], targets[i], orders[i]));
    tiles_.body = lower_body(region_.body, region_.tile_extent);
    if (has_remainder()) tiles_.remainder = lower_body(region_.remainder, region_.remainder_extent);
    builder_.add(tiles_);
    for (size_t i = 0; i < targets.size(); ++i) {
      const std::optional<ir::Combiner> combiner = region_.outputs[i].combiner;
      if (!combiner) continue;
      LoopNest nest(outputs[i].shape);
      nest.set_role({0}, LoopNest::Role::reduced);
      nest.store(nest.load(outputs[i]), targets[i], combiner);
      outputs[i] = nest.schedule(builder_)[0];
    }
    return outputs;
  }

 private:
  bool has_remainder() const { return !is_zero(region_.remainder_extent); }

  /// More groups even out the threads' loads, but each has its own accumulators to clear and to add up.
  Size group_count() const {
    int64_t bytes = 0;
    for (const Region::Output& output : region_.outputs) {
      if (output.combiner) bytes += estimate(numel(output.type.shape)) * itemsize(output.type.dtype);
    }
    const Machine& machine = builder_.machine();
    const int64_t per_core = std::clamp<int64_t>(machine.cache_bytes / 4 / (bytes + 1), 1, 16);
    return max(min(tiles_.count + (has_remainder() ? 1 : 0), per_core * machine.cores), 1);
  }

  void add_port(const View& view, int64_t axis) {
    tiles_.ports.push_back({view, axis == kWhole ? 0 : view.strides[axis] * region_.tile_extent});
  }

  /// Gives the output's memory; for a combined one, that of all the groups.
  View add_output(const Region::Output& output, const std::optional<Target>& target, Ints order) {
    const DType dtype = output.type.dtype;
    const Shape& shape = output.type.shape;
    if (!output.combiner) {
      // Each tile's part is in one piece, unless vectors run along the axis that is cut.
      const auto cut = std::find(order.begin(), order.end(), output.axis);
      if (cut + 1 != order.end()) std::rotate(order.begin(), cut, cut + 1);
      View whole = target ? target->view : builder_.allocate(dtype, shape, order);
      add_port(whole, output.axis);
      return whole;
    }
    // Each group's copy fills whole cache lines, so that no two threads write to one.
    const Size padded = round_up(numel(shape) + 1, kBufferAlignment / itemsize(dtype));
    View groups = builder_.allocate(dtype, {tiles_.groups, padded});
    View first = groups;
    first.shape = shape;
    first.strides = strides_in_order(shape, order);
    tiles_.ports.push_back(
        {.view = first, .group_stride = groups.strides[0], .initial = ir::identity_of(*output.combiner, dtype)});
    groups.shape = join({tiles_.groups}, shape);
    groups.strides = join({groups.strides[0]}, first.strides);
    return groups;
  }

  PlanBuilder body_builder() const {
    Options options = builder_.options();
    options.machine.cores = 1;
    return PlanBuilder(options);
  }

  /// A port as the body of a tile of `extent` sees it.
  View inner_port(PlanBuilder& inner, int64_t port, int64_t axis, Size extent, Size bytes = 0) const {
    const View& whole = tiles_.ports[port].view;
    return inner.port(port, axis == kWhole ? whole : sliced(whole, axis, 0, extent), bytes);
  }

  std::vector<View> arguments(PlanBuilder& inner, Size extent) const {
    std::vector<View> views;
    for (int64_t axis : region_.input_axes) views.push_back(inner_port(inner, std::ssize(views), axis, extent));
    return views;
  }

  Hoister hoister_for(PlanBuilder& inner) {
    auto is_shared = [this, &inner](const View& view) {
      const Buffer& buffer = inner.buffer(view);
      return buffer.kind == Buffer::Kind::port && buffer.port < std::ssize(region_.input_axes) &&
             is_zero(tiles_.ports[buffer.port].tile_stride);
    };
    auto relayout = [this, &inner](View view, const Ints& order) {
      const View& outer = tiles_.ports[inner.buffer(view).port].view;
      view.buffer = outer.buffer;
      view.offset += outer.offset;
      return inner_port(inner, hoist(view, order), kWhole, 0);
    };
    return {is_shared, relayout, std::max<int64_t>(estimate(tiles_.count), 1)};
  }

  std::shared_ptr<const Plan> lower_body(const ir::GraphRef& body, Size extent) {
    PlanBuilder inner = body_builder();
    const std::vector<View> inputs = arguments(inner, extent);
    std::vector<Target> results;
    for (const Region::Output& output : region_.outputs) {
      const int64_t port = std::ssize(inputs) + std::ssize(results);
      const Size bytes = builder_.buffer(tiles_.ports[port].view).bytes;
      results.push_back({inner_port(inner, port, output.axis, extent, bytes), output.combiner});
    }
    if (body) {
      const Hoister hoister = hoister_for(inner);
      compiler::lower(*body, inputs, results, inner, &hoister);
    } else {
      lower_lanes(region_, extent, inputs, results, inner);
    }
    return std::make_shared<const Plan>(std::move(inner).finish());
  }

  /// The port of a copy of `view` with its axes in `order`.
  int64_t hoist(const View& view, const Ints& order) {
    const Shape strides = strides_in_order(view.shape, order);
    for (const auto& [source, port] : hoisted_) {
      if (source.coincides_with(view) && provably_equal(tiles_.ports[port].view.strides, strides)) return port;
    }
    const View copy = builder_.allocate(view.dtype, view.shape, order);
    builder_.copy({copy}, view);
    add_port(copy, kWhole);
    return hoisted_.emplace_back(view, std::ssize(tiles_.ports) - 1).second;
  }

  const Region& region_;
  PlanBuilder& builder_;
  Tiles tiles_;
  std::vector<std::pair<View, int64_t>> hoisted_;
};

}  // namespace

std::vector<View> lower_tiles(const ir::Node& node, const std::vector<View>& inputs,
                              const std::vector<std::optional<Target>>& targets, const LayoutCosts& layouts,
                              PlanBuilder& builder) {
  const Region& region = region_of(node);
  std::vector<Ints> orders;
  std::vector<AxisCosts> costs;
  for (const ir::Value& output : node.outputs()) {
    orders.push_back(layouts.cheapest_order(output));
    costs.push_back(layouts.of(output));
  }
  if (region.body) {
    PlanBuilder trial(builder.options());
    orders = TileLowering(region, inputs, trial).natural_orders(costs);
  }
  return TileLowering(region, inputs, builder).lower(targets, orders);
}

}  // namespace plait::compiler
