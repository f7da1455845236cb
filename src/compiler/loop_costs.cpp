#include <limits>

#include "compiler/cost.h"
#include "compiler/schedule_loop.h"
#include "core/axes.h"
#include "core/pool.h"

// How wide a loop nest runs along each of its axes, and what that costs.

namespace plait::compiler {
namespace {

using Op = Instruction::Op;

/// A body runs on two vectors at once to hide its latency, and on four if it mostly waits: for the sum so far, as a
/// small reduction does, or for the steps of an elementary function.
constexpr size_t kSmallBody = 6;
constexpr size_t kLargestWidenedBody = 100;
/// How many vectors a stage goes through before the next one starts.
constexpr int64_t kVectorsPerStage = 16;

}  // namespace

int64_t LoopNest::vector_lanes(const Machine& machine) const {
  // The widest floating dtype fills the vectors; an index or a mask beside it may take several.
  int64_t floating_lanes = machine.lanes(float32) + 1;
  int64_t any_lanes = machine.lanes(float32);
  for (const Instruction& instruction : body_) {
    const int64_t lanes = machine.lanes(instruction.dtype);
    any_lanes = std::min(any_lanes, lanes);
    if (is_inexact(instruction.dtype)) floating_lanes = std::min(floating_lanes, lanes);
  }
  return floating_lanes > machine.lanes(float32) ? any_lanes : floating_lanes;
}

int64_t LoopNest::width_along(const Run& run, const Options& options) const {
  if (run.role == Role::serial && scatters()) return 1;
  const int64_t lanes = vector_lanes(options.machine);
  const bool reduces = !reduced_axes().empty();
  const int64_t extent = estimate(run.extent);
  if (!options.specialize) return reduces && extent >= 16 * lanes ? 4 * lanes : extent >= lanes ? lanes : 1;

  const bool all_contiguous = std::all_of(operands_.begin(), operands_.end(), [&](const Loop::Operand& operand) {
    const Size stride = stride_along(operand.view, run.axes);
    return is_one(stride) || (is_zero(stride) && !operand.lookup);
  });
  const bool waits = (reduces && body_.size() <= kSmallBody) || std::ranges::any_of(body_, is_long_chain);
  auto suits = [&](int64_t width) { return is_zero(run.extent % width) || extent >= 8 * width; };
  // The vectors of a stage share one total, so they must not belong to different results.
  const bool can_stage = stages_ && all_contiguous && (!reduces || run.role == Role::reduced);
  if (can_stage && suits(kVectorsPerStage * lanes)) return kVectorsPerStage * lanes;
  const int64_t most = !all_contiguous || body_.size() > kLargestWidenedBody ? 1 : waits ? kMostVectors : 2;
  for (int64_t width = most * lanes; width > lanes; width /= 2) {
    if (suits(width)) return width;
  }
  return std::min(lanes, run.extent.known().value_or(lanes));
}

Ints LoopNest::axes_of(const Loop::Operand& operand) const {
  Ints axes = range(std::ssize(shape_));
  std::erase_if(axes, [&](int64_t axis) { return is_zero(operand.view.strides[axis]) || is_one(shape_[axis]); });
  return axes;
}

bool LoopNest::is_strided(int operand, const Run& vectorized) const {
  const Size stride = stride_along(operands_[operand].view, vectorized.axes);
  return operands_[operand].lookup ? !is_one(stride) : std::abs(stride.known().value_or(2)) > 1;
}

double LoopNest::strided_cycles(int operand, const Run& vectorized) const {
  const double visits_per_access = operands_[operand].reduction ? count(reduced_axes()) : 1;
  const int64_t stride = stride_along(operands_[operand].view, vectorized.axes).known().value_or(0);
  return (is_masked(operands_[operand], stride) ? cost::kMasked * static_cast<double>(stride) : cost::kStrided) /
         visits_per_access;
}

double LoopNest::relayout_cycles(int index) const {
  const Loop::Operand& operand = operands_[index];
  const bool is_store =
      std::any_of(outputs_.begin(), outputs_.end(), [&](const Output& output) { return output.operand == index; });
  const bool is_copy = body_.size() == 2 && !operands_.back().reduction;
  const bool overlaps = std::find(roles_.begin(), roles_.end(), Role::serial) != roles_.end();
  if (operand.lookup || operand.view.source != View::Source::memory || (is_store && (is_copy || overlaps)) ||
      (is_copy && !operands_.back().accumulation)) {
    return std::numeric_limits<double>::infinity();
  }
  const Ints axes = axes_of(operand);
  const bool in_blocks = std::any_of(axes.begin(), axes.end(), [&](int64_t axis) {
    return is_one(operand.view.strides[axis]) && estimate(shape_[axis]) >= 4;
  });
  const double copy = count(axes) * (in_blocks ? cost::kTransposition : 2 * cost::kStrided);
  return (cost::kStep + copy) / amount(numel(shape_));
}

double LoopNest::cycles_per_element(const Run& vectorized, const Options& options) const {
  const int64_t width = width_along(vectorized, options);
  double iteration = 1;
  double scattered = 0;
  for (const Instruction& instruction : body_) {
    const auto vectors = static_cast<double>(ceil_div(width, options.machine.lanes(instruction.dtype)));
    if (instruction.op == Op::apply) iteration += vectors * cost::operation(*instruction.primitive, instruction.dtype);
    if (instruction.operand == Instruction::kNone) continue;
    iteration += vectors * cost::access(1, width);
    if (is_strided(instruction.operand, vectorized)) {
      scattered += std::min(strided_cycles(instruction.operand, vectorized), relayout_cycles(instruction.operand));
    }
  }
  // Entering the loop moves every pointer; leaving a reduced one folds the lanes.
  const double entry =
      2 + 0.5 * static_cast<double>(operands_.size()) + (vectorized.role == Role::reduced ? cost::kLaneFold : 0);
  const auto iterations = static_cast<double>(ceil_div(estimate(vectorized.extent), width));
  return scattered + (entry + iterations * iteration) / amount(vectorized.extent);
}

double LoopNest::memory_cycles(const Machine& machine) const {
  double bytes = 0;
  for (const Loop::Operand& operand : operands_) {
    if (operand.view.source != View::Source::memory) continue;
    // An element takes the gap to the next with it, up to a cache line.
    const Ints axes = axes_of(operand);
    int64_t pitch = kBufferAlignment;
    for (int64_t axis : axes)
      pitch = std::min(pitch, std::abs(estimate(operand.view.strides[axis])) * operand.view.unit());
    bytes += count(axes) * static_cast<double>(pitch);
  }
  // Pricing the farther caches would make the tasks so short that prefetching never got going.
  return bytes * cost::byte(std::min(bytes, static_cast<double>(machine.cache_bytes)), machine) / amount(numel(shape_));
}

double LoopNest::readers_cycles(const Run& vectorized) const {
  double cycles = 0;
  for (const Output& output : outputs_) {
    if (output.placed || output.readers.empty() || vectorized.axes.empty()) continue;
    const int64_t axis = vectorized.axes.back();
    if (!operands_[output.operand].reduction) {
      cycles += output.readers[axis];
    } else if (vectorized.role != Role::reduced) {
      cycles += output.readers[position(kept_axes(), axis)] / count(reduced_axes());
    }
  }
  return cycles;
}

}  // namespace plait::compiler
