#include "compiler/schedule_loop.h"

#include <bit>
#include <utility>

#include "compiler/cost.h"
#include "compiler/sizes.h"
#include "core/axes.h"

namespace plait::compiler {
namespace {

using Op = Instruction::Op;
using Role = LoopNest::Role;

/// The most terms that one accumulator adds up. Longer reductions go by blocks, which keeps them accurate.
constexpr int64_t kLongestChain = 1024;

Size task_count(const Shape& shape, double cycles_per_element, const Machine& machine) {
  const auto elements_per_task = static_cast<int64_t>(cost::kTask / cycles_per_element) + 1;
  return machine.cores == 1 ? 1 : max(numel(shape) / elements_per_task, 1);
}

/// Cuts `loop` into chunks of about `extent` iterations of its loop number `which`.
void cut(Loop& loop, int64_t which, Size extent) {
  const int64_t multiple = which == loop.vector_loop ? loop.width : which + 1 == loop.vector_loop ? loop.block_rows : 1;
  loop.chunked_loop = which;
  // Rounding up would lose a chunk, and make the last twice as long as the others.
  loop.chunk_extent = min(max(extent / multiple, 1) * multiple, loop.extents[which]);
  loop.chunks = max(loop.extents[which] / loop.chunk_extent, 1);
  for (Loop::Operand& operand : loop.operands) operand.chunk_stride = operand.view.strides[which] * loop.chunk_extent;
}

/// Adds `loop`, which is cut along a reduced loop: each chunk writes partial results, and more loops combine those.
void add_with_partial_results(Loop loop, PlanBuilder& builder) {
  const Shape kept(loop.extents.begin(), loop.extents.begin() + loop.first_reduced);
  std::vector<LoopNest> finishers;
  for (Loop::Operand& operand : loop.operands) {
    if (!operand.reduction) continue;
    Target target{operand.view, std::exchange(operand.accumulation, std::nullopt)};
    target.view.shape = kept;
    target.view.strides.resize(kept.size());
    const View partial = builder.allocate(operand.view.dtype, join({loop.chunks}, kept));
    operand.view = partial;
    operand.view.strides = omit(partial.strides, {0});
    operand.view.strides.resize(loop.extents.size());
    operand.chunk_stride = partial.strides[0];

    LoopNest& finisher = finishers.emplace_back(partial.shape);
    finisher.set_role({0}, Role::reduced);
    finisher.store(finisher.load(partial), target, operand.reduction);
  }
  builder.add(std::move(loop));
  for (LoopNest& finisher : finishers) finisher.schedule(builder);
}

}  // namespace

void LoopNest::set_role(const Ints& axes, Role role) {
  for (int64_t axis : axes) roles_[axis] = role;
}

int LoopNest::add(const Instruction& instruction) {
  body_.push_back(instruction);
  return static_cast<int>(body_.size()) - 1;
}

int LoopNest::add(Loop::Operand operand) {
  operands_.push_back(std::move(operand));
  return static_cast<int>(operands_.size()) - 1;
}

int LoopNest::load(const View& view) {
  if (view.source == View::Source::constant)
    return add({.op = Op::constant, .dtype = view.dtype, .number = view.number});
  return add({.op = Op::load, .dtype = view.dtype, .operand = add({.view = view})});
}

int LoopNest::gather(const View& table, Loop::Lookup lookup, int index) {
  const int operand = add({.view = table, .lookup = lookup});
  return add({.op = Op::load,
              .dtype = table.dtype,
              .inputs = {index, Instruction::kNone, Instruction::kNone},
              .operand = operand});
}

void LoopNest::scatter(int value, const Target& table, Loop::Lookup lookup, int index) {
  const int operand = add({.view = table.view, .lookup = lookup, .accumulation = table.accumulation});
  add({.op = Op::store, .dtype = table.view.dtype, .inputs = {value, index, Instruction::kNone}, .operand = operand});
}

int LoopNest::store(int value, const std::optional<Target>& target, std::optional<ir::Combiner> reduction) {
  const DType dtype = body_[value].dtype;
  Loop::Operand operand{.view = {.dtype = dtype, .strides = Shape(shape_.size())}, .reduction = reduction};
  if (target) {
    operand.view = reduction ? broadcast(target->view, shape_, kept_axes()) : target->view;
    operand.accumulation = target->accumulation;
  }
  const int index = add(std::move(operand));
  add({.op = Op::store, .dtype = dtype, .inputs = {value, Instruction::kNone, Instruction::kNone}, .operand = index});
  outputs_.push_back({index, target.has_value(), target ? target->view : View{}});
  return static_cast<int>(outputs_.size()) - 1;
}

double LoopNest::count(const Ints& axes) const { return amount(numel(pick(shape_, axes))); }

Ints LoopNest::reduced_axes() const {
  Ints axes = range(std::ssize(shape_));
  std::erase_if(axes, [&](int64_t axis) { return roles_[axis] != Role::reduced; });
  return axes;
}

Ints LoopNest::kept_axes() const { return complement(reduced_axes(), std::ssize(shape_)); }

bool LoopNest::scatters() const {
  return std::any_of(body_.begin(), body_.end(), [&](const Instruction& instruction) {
    return instruction.op == Op::store && operands_[instruction.operand].lookup;
  });
}

Ints LoopNest::loop_order() const {
  std::vector<const Shape*> layouts;
  for (const Loop::Operand& operand : operands_) layouts.push_back(&operand.view.strides);
  if (!scatters()) return memory_order(layouts, std::ssize(shape_));

  // The table decides, with the index's axes in the place of its rows. Those keep their own order, since which of two
  // writes to a row is the later must not depend on the layout.
  const Loop::Operand& table = operands_.back();
  Ints order = range(std::ssize(shape_));
  auto stride = [&](int64_t axis) {
    return std::abs(estimate(roles_[axis] == Role::serial ? table.lookup->stride : table.view.strides[axis]));
  };
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return stride(a) > stride(b); });
  return order;
}

/// The axes longer than one, in memory order. There is always a run.
std::vector<LoopNest::Run> LoopNest::runs() const {
  std::vector<Run> runs;
  for (int64_t axis : loop_order()) {
    if (is_one(shape_[axis])) continue;
    auto continues = [&](const Loop::Operand& operand) {
      return provably_equal(stride_along(operand.view, runs.back().axes), operand.view.strides[axis] * shape_[axis]);
    };
    if (runs.empty() || runs.back().role != roles_[axis] ||
        !std::all_of(operands_.begin(), operands_.end(), continues)) {
      runs.push_back({{}, 1, roles_[axis]});
    }
    runs.back().axes.push_back(axis);
    runs.back().extent *= shape_[axis];
  }
  if (runs.empty()) runs.push_back({{}, 1, Role::independent});
  return runs;
}

std::vector<std::pair<Target, View>> LoopNest::relayout(const Run& vectorized, const Ints& order,
                                                        PlanBuilder& builder) {
  std::vector<std::pair<Target, View>> afterwards;
  for (const Instruction& instruction : body_) {
    const int index = instruction.operand;
    if (index == Instruction::kNone || !is_strided(index, vectorized) ||
        relayout_cycles(index) >= strided_cycles(index, vectorized))
      continue;
    Loop::Operand& operand = operands_[index];
    Ints axes = order;
    std::erase_if(axes, [own = axes_of(operand)](int64_t axis) { return !contains(own, axis); });
    View compact = operand.view;
    compact.shape = pick(shape_, axes);
    compact.strides = pick(compact.strides, axes);
    const View temporary = builder.allocate(compact.dtype, compact.shape);
    if (instruction.op == Op::load) {
      builder.copy({temporary}, compact);
    } else {
      afterwards.emplace_back(Target{compact, std::exchange(operand.accumulation, std::nullopt)}, temporary);
    }
    operand.view = broadcast(temporary, shape_, axes);
  }
  return afterwards;
}

void LoopNest::place_outputs(const Ints& order, PlanBuilder& builder) {
  const Ints all = range(std::ssize(shape_));
  for (Output& output : outputs_) {
    if (output.placed) continue;
    Loop::Operand& operand = operands_[output.operand];
    const Ints axes = operand.reduction ? kept_axes() : all;
    Ints own_order;
    for (int64_t axis : join(complement(order, std::ssize(shape_)), order)) {
      if (contains(axes, axis)) own_order.push_back(position(axes, axis));
    }
    output.view = builder.allocate(operand.view.dtype, pick(shape_, axes), own_order);
    operand.view = broadcast(output.view, shape_, axes);
  }
}

std::vector<View> LoopNest::schedule(PlanBuilder& builder) {
  if (is_empty(shape_)) {
    place_outputs({}, builder);
    for (const Output& output : outputs_) {
      const Loop::Operand& operand = operands_[output.operand];
      if (!operand.reduction || operand.accumulation) continue;
      const View& view = output.view;
      builder.copy({view}, View::constant(ir::identity_of(*operand.reduction, view.dtype), view.dtype, view.shape));
    }
  } else if (const std::vector<Run> all = runs(); !add_transposition(all, builder)) {
    if (builder.options().specialize) stages_ = cut_into_stages(body_);
    size_t best = all.size() - 1;
    if (!scatters()) {
      // Leaving the memory order costs the steps that follow too, so it has to gain clearly.
      auto total = [&](const Run& run) { return cycles_per_element(run, builder.options()) + readers_cycles(run); };
      double least = 0.9 * total(all[best]);
      for (size_t i = best; i-- > 0;) {
        const double cycles = total(all[i]);
        if (cycles < least) least = cycles, best = i;
      }
    }
    Ints order;
    for (size_t i = 0; i < all.size(); ++i) {
      if (i != best) order = join(order, all[i].axes);
    }
    order = join(order, all[best].axes);
    std::vector<std::pair<Target, View>> copies;
    if (width_along(all[best], builder.options()) > 1) copies = relayout(all[best], order, builder);
    place_outputs(order, builder);
    add_steps(all, best, builder);
    for (const auto& [target, temporary] : copies) builder.copy(target, temporary);
  }
  std::vector<View> views;
  views.reserve(outputs_.size());
  for (const Output& output : outputs_) views.push_back(output.view);
  return views;
}

/// A loop for each of the runs that `order` lists.
Loop LoopNest::nested(const std::vector<Run>& runs, const Ints& order) const {
  Loop loop{.operands = operands_, .body = body_};
  for (int64_t run : order) loop.extents.push_back(runs[run].extent);
  for (Loop::Operand& operand : loop.operands) {
    Shape strides;
    for (int64_t run : order) strides.push_back(stride_along(operand.view, runs[run].axes));
    operand.view.strides = std::move(strides);
  }
  return loop;
}

bool LoopNest::add_transposition(const std::vector<Run>& runs, PlanBuilder& builder) const {
  if (body_.size() != 2 || operands_.size() != 2 || outputs_.empty() || !outputs_[0].placed) return false;
  const View& source = operands_[0].view;
  const Loop::Operand& target = operands_[1];
  if (target.reduction || target.accumulation || source.source != View::Source::memory || source.dtype == complex128)
    return false;
  auto contiguous_run = [&](const View& view) {
    auto is_contiguous = [&](const Run& run) { return is_one(stride_along(view, run.axes)); };
    return std::find_if(runs.begin(), runs.end(), is_contiguous) - runs.begin();
  };
  const Ints inner = {contiguous_run(source), contiguous_run(target.view)};
  if (inner[0] == inner[1] || contains(inner, std::ssize(runs))) return false;
  if (is_zero(stride_along(source, runs[inner[1]].axes))) return false;

  Loop loop = nested(runs, join(complement(inner, std::ssize(runs)), inner));
  const int64_t lanes = builder.machine().lanes(source.dtype == complex64 ? float64 : source.dtype);
  auto block = [&](int64_t run) {
    return static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(lanes, runs[run].extent.known().value_or(lanes))));
  };
  loop.first_reduced = std::ssize(runs);
  loop.vector_loop = loop.first_reduced - 1;
  loop.ragged = true;
  loop.block_rows = block(inner[0]);
  loop.width = block(inner[1]);
  // A few interleaved rows, as of points in space, are taken all at once.
  auto is_interleaved = [&](int64_t side) {
    const Size extent = runs[inner[side]].extent;
    return extent.known().value_or(8) < 8 && block(inner[1 - side]) == lanes &&
           provably_equal(stride_along(operands_[side].view, runs[inner[1 - side]].axes), extent);
  };
  if (is_interleaved(0)) {
    loop.block_rows = runs[inner[0]].extent.value();
  } else if (is_interleaved(1)) {
    loop.width = runs[inner[1]].extent.value();
  }

  const Size tasks = task_count(shape_, cost::kTransposition, builder.machine());
  const Ints extents = estimates(loop.extents);
  const int64_t longest = std::ranges::max_element(extents) - extents.begin();
  const int64_t which = extents[0] >= estimate(tasks) * (runs.size() > 2 ? 1 : lanes) ? 0 : longest;
  cut(loop, which, loop.extents[which] / tasks);
  loop.parallel = true;
  builder.add(std::move(loop));
  return true;
}

void LoopNest::divide(Loop& loop, const std::vector<Run>& runs, const Ints& nest, const Options& options) const {
  const int64_t cores = options.machine.cores;
  const int64_t vectorized = nest[loop.vector_loop];
  const double cycles = std::max(cycles_per_element(runs[vectorized], options), memory_cycles(options.machine));
  const Size tasks = task_count(shape_, cycles, options.machine);
  const bool along_reduced = runs[vectorized].role == Role::reduced;
  const Size chain = numel(pick(shape_, reduced_axes())) / (along_reduced ? loop.register_width() : 1);
  const Size blocks = ceil_div(chain, Size(kLongestChain));

  // The outermost axis in memory that gives enough chunks is the one to cut; failing that, the one that gives most.
  auto choose = [&](int64_t wanted, auto allowed) {
    int64_t choice = -1;
    int64_t most = 1;
    for (int64_t run = 0; run < std::ssize(runs) && most < wanted; ++run) {
      const int64_t pieces = estimate(runs[run].extent) / (run == vectorized ? 4 * loop.width : 1);
      if (allowed(runs[run].role) && pieces > most) most = pieces, choice = run;
    }
    return choice;
  };
  auto is_reduced = [](Role role) { return role == Role::reduced; };
  auto can_share = [&](Role role) {
    return role == Role::independent || (is_reduced(role) && estimate(chain) >= 64 && estimate(tasks) > 1);
  };
  const int64_t choice = estimate(blocks) > 1
                             ? choose(estimate(blocks), is_reduced)
                             : choose(std::min(tasks.known().value_or(4 * cores), 4 * cores), can_share);
  if (choice < 0) {
    loop.chunk_extent = loop.extents[0];
  } else if (is_reduced(runs[choice].role)) {
    // Few partial results, but blocks that a core's cache holds.
    cut(loop, position(nest, choice), runs[choice].extent / max(max(blocks, 1), min(tasks, chain / 32)));
    loop.parallel = estimate(tasks) > 1;
  } else {
    // A multiple of the cores, so that they finish together. Inside a serial loop a chunk jumps from row to row, which
    // only long rows make up for.
    constexpr int64_t kShortestPart = 2048;
    const bool jumps =
        std::any_of(runs.begin(), runs.begin() + choice, [](const Run& run) { return run.role == Role::serial; });
    const Size wanted = jumps ? min(tasks, max(runs[choice].extent / kShortestPart, 1)) : tasks;
    cut(loop, position(nest, choice), runs[choice].extent / max(min(wanted, cores), wanted / cores * cores));
    loop.parallel = true;
  }
}

void LoopNest::add_steps(const std::vector<Run>& runs, size_t vectorized, PlanBuilder& builder) {
  const Options& options = builder.options();
  // The kept loops, then the reduced ones, with the vector loop last among its kind.
  Ints nest =
      join(omit(range(std::ssize(runs)), {static_cast<int64_t>(vectorized)}), {static_cast<int64_t>(vectorized)});
  const auto first_reduced =
      std::stable_partition(nest.begin(), nest.end(), [&](int64_t run) { return runs[run].role != Role::reduced; });

  Loop loop = nested(runs, nest);
  loop.first_reduced = first_reduced - nest.begin();
  if (first_reduced == nest.end()) {  // Axes of size 1 have no loop, and reducing over them changes nothing.
    for (Loop::Operand& operand : loop.operands) operand.reduction.reset();
  }
  loop.vector_loop = position(nest, static_cast<int64_t>(vectorized));
  loop.width = width_along(runs[vectorized], options);
  if (const int64_t widest = kMostVectors * vector_lanes(options.machine); stages_ && loop.width > widest) {
    loop.body = stages_->body;
    loop.stage_starts = stages_->starts;
    loop.stage_width = widest;
  }
  loop.ragged = loop.width > 1 && (!options.specialize || !is_zero(runs[vectorized].extent % loop.width));

  divide(loop, runs, nest, options);
  if (!is_one(loop.chunks) && loop.chunked_loop >= loop.first_reduced) {
    add_with_partial_results(std::move(loop), builder);
  } else {
    builder.add(std::move(loop));
  }
}

}  // namespace plait::compiler
