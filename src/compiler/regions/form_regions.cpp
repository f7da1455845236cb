#include "compiler/regions/form_regions.h"

#include <map>
#include <numeric>
#include <set>

#include "compiler/cost.h"
#include "compiler/regions/lower_lanes.h"
#include "compiler/regions/scalarize.h"
#include "compiler/regions/stage_cost.h"
#include "compiler/view.h"
#include "core/axes.h"

// Each round follows several axes from the costliest nodes, and adopts the one that gains most. The bounds on rounds
// and on seeds keep the time linear in the graph.

namespace plait::compiler {
namespace {

constexpr int kMostRounds = 4;
constexpr int kMostSeeds = 12;
/// A region has to gain this share of its time, since the model is rough and a plain plan compiles sooner.
constexpr double kLeastGain = 0.05;

/// Where a graph runs.
struct Setting {
  Machine machine;
  /// How many times for each call.
  int64_t runs = 1;
  bool lanes_only = false;
  bool in_tile = false;
};

/// How one stage is to run.
struct Schedule {
  int stage;
  double gain = 0;
  int64_t tile_extent = 0;
  ScalarProgram lanes;
};

struct Candidate {
  Cut cut;
  std::vector<Schedule> schedules;
  double gain = 0;
};

/// A sum whose accumulators would outweigh its terms is better taken afterwards, in one piece.
bool is_worth_cutting(const ir::Node& node, const Link& link, const Machine& machine) {
  if (!link.combiner) return true;
  double terms = 0;
  for (const ir::Value& input : node.inputs()) terms += cost::bytes(input.type());
  const double accumulators = static_cast<double>(machine.cores) * cost::bytes(node.types()[0]);
  return accumulators < std::max(terms / 2, static_cast<double>(machine.cache_bytes) / 8);
}

/// Powers of two, and beside each the nearest divisor, which needs no second body for a last tile.
Ints tile_extents(Size whole) {
  const int64_t extent = estimate(whole);
  Ints extents;
  for (int64_t size = 1; size < extent; size *= 2) {
    extents.push_back(size);
    if (whole.is_symbolic()) continue;
    for (int64_t divisor = size - 1; extent % size != 0 && divisor > std::max(size / 2, size - 256); --divisor) {
      if (extent % divisor != 0) continue;
      extents.push_back(divisor);
      break;
    }
  }
  return extents;
}

/// Divides the region's extent into tiles of at most `most`. A symbolic one that makes few tiles is shared out evenly,
/// since a short last tile would leave a core idle.
void divide(Region& region, int64_t most, const Machine& machine) {
  const Size extent = region.extent;
  if (!extent.is_symbolic() || most == 1) {
    region.tile_extent = most;
    region.whole_tiles = extent / most;
    region.remainder_extent = extent % most;
    return;
  }
  constexpr int64_t kManyTilesPerCore = 8;
  const bool evenly = region.lanes.empty() && estimate(extent) < kManyTilesPerCore * machine.cores * most;
  const Size tiles = max(round_up(ceil_div(extent, Size(most)), machine.cores), 1);
  region.tile_extent = evenly ? max(min(ceil_div(extent, tiles), most), 1) : most;
  region.whole_tiles = (extent - 1) / region.tile_extent;
  region.remainder_extent = (extent - 1) % region.tile_extent + 1;
}

Schedule schedule_stage(const Cut& cut, int stage, const Setting& setting) {
  const std::vector<int>& members = cut.stages()[stage];
  const Machine& machine = setting.machine;
  const StageCost cost(cut, members, machine, setting.runs);
  const double whole = cost.whole();
  Schedule best{stage};
  auto consider = [&](double cycles, int64_t tile_extent, ScalarProgram lanes) {
    if (whole - cycles > std::max(best.gain, kLeastGain * whole))
      best = {stage, whole - cycles, tile_extent, std::move(lanes)};
  };
  for (int64_t extent : setting.lanes_only ? Ints{} : tile_extents(cut.extent())) {
    constexpr double kSecondBody = 1.03;
    consider(cost.in_tiles(extent) * (is_zero(cut.extent() % extent) ? 1 : kSecondBody), extent, {});
  }

  // Inside a tile a short axis is one of features, which layouts make the innermost without any unrolling.
  const bool fills_lanes = estimate(cut.extent()) >= (setting.in_tile ? 16 : 1) * machine.lanes(float64);
  auto is_small = [&](int member) { return can_scalarize(cut.flow().node(member), cut.extent()); };
  if (!fills_lanes || cost.short_vectors() == 0 || !std::all_of(members.begin(), members.end(), is_small)) return best;
  const double longest = cost.longest_program(whole - best.gain + cost.short_vectors());
  if (longest < 1) return best;
  if (std::optional<ScalarProgram> program =
          scalarize(*slice_stage(cut, members, 1, /*own_constants=*/true).body, longest)) {
    const double cycles = cost.in_lanes(*program) - cost.short_vectors();
    const int64_t extent = lane_tile_extent(*program, cut.extent(), machine);
    consider(cycles, extent, std::move(*program));
  }
  return best;
}

Candidate assess(Cut cut, const Setting& setting) {
  Candidate candidate{std::move(cut)};
  for (int stage = 0; stage < std::ssize(candidate.cut.stages()); ++stage) {
    if (candidate.cut.stages()[stage].empty()) continue;
    Schedule schedule = schedule_stage(candidate.cut, stage, setting);
    if (schedule.gain == 0) continue;
    candidate.gain += schedule.gain;
    candidate.schedules.push_back(std::move(schedule));
  }
  return candidate;
}

std::optional<Candidate> best_candidate(const Dataflow& flow, const Setting& setting) {
  const Machine& machine = setting.machine;
  std::vector<double> weights;
  for (const Dataflow::Vertex& vertex : flow.vertices) weights.push_back(cost::node(*vertex.node, machine));
  if (std::reduce(weights.begin(), weights.end()) < cost::kBarrier / 8) return std::nullopt;
  Ints seeds = range(flow.size());
  std::stable_sort(seeds.begin(), seeds.end(), [&](int64_t a, int64_t b) { return weights[a] > weights[b]; });

  std::optional<Candidate> best;
  std::set<const Link*> followed;
  int count = 0;
  for (int64_t seed : seeds) {
    for (const Link& link : flow.vertices[seed].links) {
      if (count == kMostSeeds || weights[seed] == 0) return best;
      auto fits = [&](int node, const Link& way) { return is_worth_cutting(flow.node(node), way, machine); };
      auto fits_lanes = [&](int node, const Link& way) {
        return fits(node, way) && can_scalarize(flow.node(node), way.extent);
      };
      auto follow = [&](const std::function<bool(int, const Link&)>& allowed, bool in_lanes) {
        if (!allowed(static_cast<int>(seed), link)) return false;
        Candidate candidate = assess(Cut(flow, static_cast<int>(seed), link, allowed),
                                     {machine, setting.runs, in_lanes, setting.in_tile});
        bool all_small = true;
        for (int node = 0; node < flow.size(); ++node) {
          followed.insert(candidate.cut.link(node));
          all_small = all_small && (candidate.cut.link(node) == nullptr || can_scalarize(flow.node(node), link.extent));
        }
        if (candidate.gain > (best ? best->gain : 0)) best = std::move(candidate);
        return all_small;
      };
      if (followed.contains(&link)) continue;
      ++count;
      // Where some nodes are too large for lanes, the others may still gain from them.
      if (setting.lanes_only || !follow(fits, false)) follow(fits_lanes, true);
    }
  }
  return best;
}

ir::Graph form(const ir::Graph& graph, const Setting& setting);

/// Rebuilds a graph stage by stage, with the scheduled stages as regions.
class Rebuilder {
 public:
  Rebuilder(const Candidate& candidate, const Machine& machine)
      : cut_(candidate.cut), flow_(cut_.flow()), machine_(machine) {
    for (const Schedule& schedule : candidate.schedules) schedules_.emplace(2 * schedule.stage + 1, &schedule);
    for (const ir::Value& parameter : flow_.graph.parameters()) values_.emplace(parameter.id(), parameter);
  }

  ir::Graph rebuild() {
    Ints order = range(flow_.size());
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return cut_.time(a) < cut_.time(b); });
    ir::EffectScope scope;
    for (int index : order) {
      const ir::Node& node = flow_.node(index);
      if (const auto scheduled = schedules_.find(cut_.time(index)); scheduled != schedules_.end()) {
        if (index == cut_.stages()[scheduled->second->stage][0]) add_region(*scheduled->second);
        if (!is_view(node) || !cut_.escapes(index)) continue;
      }
      const ir::Values outputs = ir::reapply(node, mapped(node.inputs()));
      for (int64_t i = 0; i < std::ssize(outputs); ++i) values_.emplace(node.id() + i, outputs[i]);
    }
    return {flow_.graph.parameters(), mapped(flow_.graph.results()), scope.take()};
  }

 private:
  ir::Values mapped(const ir::Values& originals) const {
    ir::Values values;
    for (const ir::Value& original : originals) values.push_back(values_.at(original.id()));
    return values;
  }

  void add_region(const Schedule& schedule) {
    const std::vector<int>& members = cut_.stages()[schedule.stage];
    const bool in_lanes = !schedule.lanes.empty();
    Region region;
    region.extent = cut_.extent();
    region.lanes = schedule.lanes;
    divide(region, schedule.tile_extent, machine_);
    const Slice slice = slice_stage(cut_, members, region.tile_extent, /*own_constants=*/in_lanes);
    region.input_axes = slice.input_axes;
    for (int member : slice.outputs) {
      const Link& link = *cut_.link(member);
      region.outputs.push_back({link.combiner, link.output, flow_.node(member).types()[0]});
    }
    if (!in_lanes) {
      region.body = with_lanes(*slice.body, std::max<int64_t>(estimate(region.whole_tiles), 1));
      if (const Size rest = region.remainder_extent; !is_zero(rest)) {
        region.remainder = with_lanes(*slice_stage(cut_, members, rest, /*own_constants=*/false).body, 1);
      }
    }
    const ir::Values results = tiles(std::move(region), mapped(slice.inputs));
    for (size_t i = 0; i < results.size(); ++i) values_.emplace(flow_.node(slice.outputs[i]).id(), results[i]);
  }

  /// A tile runs on one core.
  ir::GraphRef with_lanes(const ir::Graph& body, int64_t runs) const {
    Machine core = machine_;
    core.cores = 1;
    return std::make_shared<const ir::Graph>(form(body, {core, runs, /*lanes_only=*/true, /*in_tile=*/true}));
  }

  const Cut& cut_;
  const Dataflow& flow_;
  const Machine& machine_;
  /// By the stage's time.
  std::map<int, const Schedule*> schedules_;
  ir::ValueMap<ir::Value> values_;
};

ir::Graph form(const ir::Graph& graph, const Setting& setting) {
  ir::Graph current = graph;
  for (int round = 0; round < kMostRounds; ++round) {
    const Dataflow flow(current);
    const std::optional<Candidate> candidate = best_candidate(flow, setting);
    if (!candidate) break;
    current = Rebuilder(*candidate, setting.machine).rebuild();
  }
  return current;
}

}  // namespace

ir::Graph form_regions(const ir::Graph& graph, const Machine& machine) { return form(graph, {machine}); }

}  // namespace plait::compiler
