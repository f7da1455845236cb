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
    tiles_.count = region.extent / region.tile_extent;
    tiles_.groups = group_count();
    tiles_.in_lanes = !region.body;
    for (size_t i = 0; i < inputs.size(); ++i) add_port(inputs[i], region.input_axes[i]);
  }

  std::vector<View> lower(const std::vector<std::optional<Target>>& targets) {
    std::vector<View> outputs;
    for (size_t i = 0; i < targets.size(); ++i) outputs.push_back(add_output(region_.outputs[i], targets[i]));
    tiles_.body = lower_body(region_.body, region_.tile_extent);
    if (remainder() > 0) tiles_.remainder = lower_body(region_.remainder, remainder());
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
  int64_t remainder() const { return region_.extent % region_.tile_extent; }

  /// More groups even out the threads' loads, but each has its own accumulators to clear and to add up.
  int64_t group_count() const {
    int64_t bytes = 0;
    for (const Region::Output& output : region_.outputs) {
      if (output.combiner) bytes += numel(output.type.shape).value() * itemsize(output.type.dtype);
    }
    const Machine& machine = builder_.machine();
    const int64_t per_core = std::clamp<int64_t>(machine.cache_bytes / 4 / (bytes + 1), 1, 16);
    return std::min(tiles_.count + (remainder() > 0 ? 1 : 0), per_core * machine.cores);
  }

  void add_port(const View& view, int64_t axis) {
    tiles_.ports.push_back({view, axis == kWhole ? 0 : view.strides[axis] * region_.tile_extent});
  }

  /// Gives the output's memory; for a combined one, that of all the groups.
  View add_output(const Region::Output& output, const std::optional<Target>& target) {
    const DType dtype = output.type.dtype;
    const Ints shape = to_ints(output.type.shape);
    if (!output.combiner) {
      const Ints order = join({output.axis}, complement({output.axis}, std::ssize(shape)));
      View whole = target ? target->view : builder_.allocate(dtype, shape, order);
      add_port(whole, output.axis);
      return whole;
    }
    // Each group's copy fills whole cache lines, so that no two threads write to one.
    const int64_t padded = product(shape) + kBufferAlignment / itemsize(dtype);
    View groups = builder_.allocate(dtype, {tiles_.groups, padded - padded % (kBufferAlignment / itemsize(dtype))});
    View first = groups;
    first.shape = shape;
    first.strides = contiguous_strides(shape);
    tiles_.ports.push_back(
        {.view = first, .group_stride = groups.strides[0], .initial = ir::identity_of(*output.combiner, dtype)});
    groups.shape = join({tiles_.groups}, shape);
    groups.strides = join({groups.strides[0]}, first.strides);
    return groups;
  }

  std::shared_ptr<const Plan> lower_body(const ir::GraphRef& body, int64_t extent) {
    Options options = builder_.options();
    options.machine.cores = 1;
    PlanBuilder inner(options);
    int64_t port = 0;
    auto next_port = [&](int64_t axis) {
      const View& whole = tiles_.ports[port].view;
      return inner.port(port++, axis == kWhole ? whole : sliced(whole, axis, 0, extent));
    };
    std::vector<View> arguments;
    for (int64_t axis : region_.input_axes) arguments.push_back(next_port(axis));
    std::vector<Target> results;
    for (const Region::Output& output : region_.outputs) results.push_back({next_port(output.axis), output.combiner});

    const Hoister hoister{.is_shared =
                              [&](const View& view) {
                                const Buffer& buffer = inner.buffer(view);
                                return buffer.kind == Buffer::Kind::port && buffer.port < std::ssize(arguments) &&
                                       tiles_.ports[buffer.port].tile_stride == 0;
                              },
                          .relayout =
                              [&](View view, const Ints& order) {
                                const View& outer = tiles_.ports[inner.buffer(view).port].view;
                                view.buffer = outer.buffer;
                                view.offset += outer.offset;
                                const int64_t copy = hoist(view, order);
                                return inner.port(copy, tiles_.ports[copy].view);
                              }};
    if (body) {
      compiler::lower(*body, arguments, results, inner, &hoister);
    } else {
      lower_lanes(region_, extent, arguments, results, inner);
    }
    return std::make_shared<const Plan>(std::move(inner).finish());
  }

  /// The port of a copy of `view` with its axes in `order`.
  int64_t hoist(const View& view, const Ints& order) {
    const Ints strides = strides_in_order(view.shape, order);
    for (const auto& [source, port] : hoisted_) {
      if (source.coincides_with(view) && tiles_.ports[port].view.strides == strides) return port;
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
                              const std::vector<std::optional<Target>>& targets, PlanBuilder& builder) {
  return TileLowering(region_of(node), inputs, builder).lower(targets);
}

}  // namespace plait::compiler
