#include "compiler/regions/stage_cost.h"

#include <cmath>
#include <map>
#include <set>

#include "compiler/cost.h"
#include "compiler/fuse.h"
#include "compiler/view.h"
#include "primitives/builder.h"

namespace plait::compiler {
namespace {

constexpr int kOutside = Dataflow::kOutside;
/// Compiling an instruction takes about 100,000 cycles, of which each call bears this much.
constexpr double kCompilationShare = 10;

/// The memory behind an input.
struct Source {
  const ir::Value* value;
  bool is_cut;
  double bytes;
  /// The one that is cut, unless a view has split or merged it.
  int64_t axis = kWhole;
};

Source source_of(const Dataflow& flow, const ir::Value& input, int64_t axis) {
  Source source{&input, axis != kWhole, cost::bytes(input.type())};
  while (is_view(source.value->node())) {
    const std::vector<Link>& links = flow.vertices[flow.producer(*source.value)].links;
    if (const auto link = std::ranges::find(links, axis, &Link::output); link != links.end()) {
      axis = link->inputs[0];
      source.is_cut = axis != kWhole;
    } else {
      axis = kWhole;
    }
    source.value = &source.value->node().input(0);
    source.bytes = std::min(source.bytes, cost::bytes(source.value->type()));
  }
  source.axis = axis;
  return source;
}

/// How many gaps a slice along `axis` has, if `value` is row-major, as arguments and results mostly are.
double gaps(const ir::Value& value, int64_t axis) {
  return amount(numel(Shape(value.shape().begin(), value.shape().begin() + std::max<int64_t>(axis, 0)))) - 1;
}

/// What a node pays, beyond its arithmetic, for having no long axis to run vectors along but an outer one that is cut.
double short_run_cycles(const ir::Node& node, const Link& link) {
  constexpr double kCyclesPerRun = 3;
  auto has_own_strides = [](const ir::Value& input) { return is_view(input.node()) && !input.node().is_constant(); };
  if (node.primitive().elementwise && std::none_of(node.inputs().begin(), node.inputs().end(), has_own_strides))
    return 0;
  const bool reduces = node.is(ir::kReduce);
  const ir::Type& type = reduces ? node.input(0).type() : node.types()[0];
  if (reduces && type.shape.size() == 1) return 0;
  int64_t longest = 2;
  const int64_t cut = reduces ? link.inputs[0] : link.output;
  for (int64_t axis = 0; axis < std::ssize(type.shape); ++axis) {
    if (axis != cut || (axis > 0 && axis + 1 == std::ssize(type.shape)))
      longest = std::max(longest, estimate(type.shape[axis]));
  }
  return cost::elements(type) / static_cast<double>(longest) * kCyclesPerRun * (node.primitive().elementwise ? 1 : 2);
}

}  // namespace

StageCost::StageCost(const Cut& cut, const std::vector<int>& stage, const Machine& machine, int64_t runs)
    : machine_(machine),
      cores_(static_cast<double>(machine.cores)),
      extent_(estimate(cut.extent())),
      compilation_(kCompilationShare / static_cast<double>(runs)) {
  const Dataflow& flow = cut.flow();
  std::map<int, Step> steps;
  std::set<std::pair<int, int64_t>> reads;
  std::set<int64_t> inputs;
  /// For each member in memory, the last group that reads it.
  std::map<int, int> last_reader;
  for (int member : stage) {
    const ir::Node& node = flow.node(member);
    if (is_view(node) || node.is(ir::kIota)) continue;
    const int group = flow.vertices[member].group;
    const Link& link = *cut.link(member);
    Step& step = steps[group];
    step.cycles += cost::node(node, machine);
    is_all_loops_ = is_all_loops_ && is_loopable(node);
    if (node.is(ir::kContract) && (link.combiner || contains(link.inputs, kWhole))) {
      using cost::Product;
      products_.push_back({Product(node),
                           link.combiner              ? &Product::depth
                           : link.inputs[0] == kWhole ? &Product::columns
                                                      : &Product::rows,
                           static_cast<double>(machine.lanes(node.types()[0].dtype)), cost::node(node, machine)});
    }
    short_vectors_ += short_run_cycles(node, link);
    for (size_t i = 0; i < link.inputs.size(); ++i) {
      const Source source = source_of(flow, node.inputs()[i], link.inputs[i]);
      const int from = flow.producer(*source.value);
      const bool is_own = from != kOutside && cut.time(from) == cut.time(member);
      if (source.value->is(ir::kZeros) || source.value->is(ir::kIota)) continue;
      if (is_own && (flow.vertices[from].group == group || cut.merges_sums(member))) continue;
      if (source.is_cut && reads.emplace(group, source.value->id()).second) step.bytes += source.bytes;
      if (is_own) {
        last_reader[from] = std::max(last_reader[from], group);
      } else if (!source.is_cut) {
        shared_bytes_ += source.bytes;
      } else if (inputs.insert(source.value->id()).second) {
        streamed_bytes_ += source.bytes;
        if (from == kOutside) gaps_ += gaps(*source.value, source.axis);
      }
    }
    const double bytes = cost::bytes(node.types()[0]);
    if (link.combiner) {
      if (!cut.merges_sums(member)) (node.is(ir::kScatter) ? table_bytes_ : accumulator_bytes_) += bytes;
    } else if (cut.escapes(member)) {
      streamed_bytes_ += bytes;
      const std::vector<Dataflow::Use>& uses = flow.uses(node.output());
      if (std::ranges::count(uses, kOutside, &Dataflow::Use::node) > 0) gaps_ += gaps(node.output(), link.output);
      last_reader.emplace(member, group);
    }
  }

  std::map<int, double> growth;
  for (const auto& [member, last] : last_reader) {
    const double bytes = cost::bytes(flow.node(member).types()[0]);
    steps[flow.vertices[member].group].bytes += bytes;
    growth[flow.vertices[member].group] += bytes;
    growth[last + 1] -= bytes;
  }
  double live = 0;
  for (const auto& [group, change] : growth) live_bytes_ = std::max(live_bytes_, live += change);
  for (const auto& [group, step] : steps) steps_.push_back(step);
}

double StageCost::whole() const {
  const double fixed_bytes = shared_bytes_ + accumulator_bytes_ + table_bytes_;
  const double per_byte = cost::byte((std::max(live_bytes_, streamed_bytes_) + fixed_bytes) / cores_, machine_);
  double total = fixed_bytes * per_byte / cores_;
  for (const Step& step : steps_) {
    const double cycles = step.cycles + step.bytes * per_byte;
    total += cost::kStep + (cores_ > 1 && cycles > 2 * cost::kTask ? cycles / cores_ + cost::kBarrier : cycles);
  }
  return total;
}

double StageCost::in_tiles(int64_t tile_extent) const {
  // One loop keeps nothing for a next one, and divides itself.
  if (steps_.size() == 1 && is_all_loops_) return whole();
  const double share = static_cast<double>(tile_extent) / static_cast<double>(extent_);
  const double own_bytes = live_bytes_ * share;
  // The tile's own values are read again soon after they are written, so the others count less against them.
  const double per_own_byte = cost::byte(own_bytes + (shared_bytes_ + accumulator_bytes_) / 4, machine_);
  double tile =
      (shared_bytes_ + 2 * accumulator_bytes_) * cost::byte(own_bytes + shared_bytes_ + accumulator_bytes_, machine_);
  tile += streamed_bytes_ * share * (cost::byte(streamed_bytes_ / cores_, machine_) - per_own_byte);
  tile += gaps_ * cost::kGap;
  for (const auto& [whole, cut, lanes, cycles] : products_) {
    cost::Product part = whole;
    part.*cut *= share;
    tile += cycles * share * std::max(part.slowdown(lanes) - whole.slowdown(lanes), 0.0);
  }
  for (const Step& step : steps_) tile += 2 * cost::kStep + (step.cycles + step.bytes * per_own_byte) * share;

  const double tiles = std::ceil(1 / share);
  const double sum_bytes = accumulator_bytes_ + table_bytes_;
  const double combining = 3 * sum_bytes * cost::byte(cores_ * sum_bytes, machine_);
  return std::ceil(tiles / cores_) * tile + combining + (cores_ > 1 ? cost::kBarrier : cost::kStep);
}

double StageCost::longest_program(double cycles) const {
  const double vectors = std::ceil(static_cast<double>(extent_) / static_cast<double>(machine_.lanes(float32)));
  return (cycles - in_lanes({})) / (compilation_ + vectors * cost::access(1, 1) / cores_);
}

double StageCost::in_lanes(const ScalarProgram& program) const {
  double example = 0;
  for (const Instruction& instruction : program) {
    // Operands do not all stay in registers, and inputs and results are transposed.
    const double cycles = instruction.op == Instruction::Op::apply
                              ? cost::operation(*instruction.primitive, instruction.dtype) + cost::access(1, 1) / 2
                              : 4 * cost::access(1, 1);
    example += cycles / static_cast<double>(std::min(machine_.lanes(instruction.dtype), extent_));
  }
  const double tiles = static_cast<double>(extent_) / static_cast<double>(4 * machine_.lanes(float32));
  const double memory = streamed_bytes_ * cost::byte(streamed_bytes_ / cores_, machine_) + tiles * gaps_ * cost::kGap;
  const double compilation = compilation_ * static_cast<double>(program.size());
  return (example * static_cast<double>(extent_) + memory) / cores_ + cost::kBarrier + compilation;
}

}  // namespace plait::compiler
