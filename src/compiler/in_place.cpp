#include "compiler/in_place.h"

#include <algorithm>

#include "compiler/plan_memory.h"
#include "compiler/stages.h"

namespace plait::compiler {
namespace {

using Op = Instruction::Op;

bool is_port(const Plan& plan, int buffer, std::optional<int64_t> port) {
  return plan.buffers[buffer].kind == Buffer::Kind::port && plan.buffers[buffer].port == port;
}

bool touches(const Plan& plan, const Step& step, std::optional<int64_t> port) {
  return std::ranges::any_of(buffers_of(step), [&](int buffer) { return is_port(plan, buffer, port); });
}

bool is_plain_loop(const Step& step) {
  const Loop* loop = std::get_if<Loop>(&step);
  return loop != nullptr && !loop->condition;
}

/// Whether both name one element on each iteration, if their buffers begin at one address.
bool move_together(const Loop::Operand& a, const Loop::Operand& b) {
  return !a.lookup && !b.lookup && a.view.dtype == b.view.dtype && a.view.offset == b.view.offset &&
         a.view.strides == b.view.strides;
}

/// A plan's steps, given that the ports `result` and `argument` are one memory.
class SharedMemory {
 public:
  SharedMemory(const Plan& plan, int64_t result, std::optional<int64_t> argument)
      : plan_(plan), result_(result), argument_(argument) {}

  bool is_written_by(const Step& step) const { return touches(plan_, step, result_) && !is_copied_to_itself(step); }
  bool is_read_by(const Step& step) const { return touches(plan_, step, argument_); }

  bool is_copied_to_itself(const Step& step) const {
    if (!is_plain_loop(step)) return false;
    const auto& [body, operands] = std::tie(std::get<Loop>(step).body, std::get<Loop>(step).operands);
    return body.size() == 2 && body[0].op == Op::load && body[1].op == Op::store && body[0].offset == body[1].offset &&
           is_argument(operands[body[0].operand]) && is_result(operands[body[1].operand]) &&
           !operands[body[1].operand].accumulation && !operands[body[1].operand].reduction &&
           move_together(operands[body[0].operand], operands[body[1].operand]);
  }

  /// Whether each iteration reads no element but the one that it then replaces.
  bool is_updated_elementwise_by(const Loop& loop) const {
    if (loop.first_reduced < std::ssize(loop.extents) || loop.block_rows > 1) return false;
    const auto target = std::ranges::find_if(loop.operands, [&](const Loop::Operand& each) { return is_result(each); });
    const Ints last_reader = last_readers(loop.body);
    int64_t last_read = 0;
    bool is_stored = false;
    for (int64_t i = 0; i < std::ssize(loop.body); ++i) {
      const Instruction& instruction = loop.body[i];
      if (instruction.operand == Instruction::kNone) continue;
      const Loop::Operand& operand = loop.operands[instruction.operand];
      if (instruction.op == Op::store && operand.lookup) return false;
      if (!is_argument(operand) && !is_result(operand)) continue;
      if (is_stored || instruction.offset != 0 || operand.accumulation.value_or(kReplace) != kReplace ||
          !move_together(operand, *target)) {
        return false;
      }
      is_stored = instruction.op == Op::store;
      if (is_stored && last_read > i) return false;
      // Each stage loads again what it reads.
      if (!loop.stage_starts.empty()) last_read = std::max(last_read, last_reader[i]);
    }
    return true;
  }

 private:
  static constexpr ir::Combiner kReplace = ir::Combiner::replace;

  bool is_result(const Loop::Operand& operand) const { return is_port(plan_, operand.view.buffer, result_); }
  bool is_argument(const Loop::Operand& operand) const { return is_port(plan_, operand.view.buffer, argument_); }

  const Plan& plan_;
  int64_t result_;
  std::optional<int64_t> argument_;
};

/// Where a last vector overlaps the one before, it now reads results. An accumulation leaves those lanes as they are.
void store_each_lane_once(Loop& loop) {
  for (const Instruction& instruction : loop.body) {
    if (!loop.ragged || instruction.op != Op::store) continue;
    std::optional<ir::Combiner>& accumulation = loop.operands[instruction.operand].accumulation;
    accumulation = accumulation.value_or(ir::Combiner::replace);
  }
}

}  // namespace

std::optional<size_t> compute_in_place(Plan& plan, int64_t result, std::optional<int64_t> argument) {
  const SharedMemory memory(plan, result, argument);
  const auto end = plan.steps.end();
  const auto write = std::ranges::find_if(plan.steps, [&](const Step& step) { return memory.is_written_by(step); });
  if (write == end || !std::all_of(write, end, is_plain_loop)) return std::nullopt;
  if (std::any_of(write + 1, end, [&](const Step& step) { return memory.is_read_by(step); })) return std::nullopt;
  if (memory.is_read_by(*write)) {
    if (!memory.is_updated_elementwise_by(std::get<Loop>(*write))) return std::nullopt;
    store_each_lane_once(std::get<Loop>(*write));
  }
  // A scatter or an update of a slice starts from a copy of its base, and without that costs only what it changes.
  const auto kept =
      std::remove_if(plan.steps.begin(), write, [&](const Step& step) { return memory.is_copied_to_itself(step); });
  const size_t first_write = kept - plan.steps.begin();
  plan.steps.erase(kept, write);
  return first_write;
}

}  // namespace plait::compiler
