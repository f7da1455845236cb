#include "compiler/in_place.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/plan_memory.h"
#include "compiler/stages.h"

namespace plait::compiler {
namespace {

using Op = Instruction::Op;
constexpr ir::Combiner kReplace = ir::Combiner::replace;

bool is_plain_loop(const Step& step) {
  const Loop* loop = std::get_if<Loop>(&step);
  return loop != nullptr && !loop->condition;
}

/// Some of a step's buffers, among them all that it writes.
std::vector<int> written_buffers(const Step& step) {
  std::vector<int> written;
  if (const Loop* loop = std::get_if<Loop>(&step)) {
    for (const Instruction& instruction : loop->body) {
      if (instruction.op == Op::store) written.push_back(loop->operands[instruction.operand].view.buffer);
    }
  } else if (const Call* call = std::get_if<Call>(&step)) {
    for (const View& output : call->outputs) written.push_back(output.buffer);
  } else {
    written = buffers_of(step);
  }
  return written;
}

/// Whether both name one element on each iteration, if their buffers begin at one address.
bool move_together(const Loop::Operand& a, const Loop::Operand& b) {
  return !a.lookup && !b.lookup && a.view.dtype == b.view.dtype && a.view.offset == b.view.offset &&
         a.view.strides == b.view.strides;
}

/// Steps that are put off, and the memory that they use. Buffers of one port are one memory.
class Postponed {
 public:
  explicit Postponed(const Plan& plan) : plan_(plan) {}

  void add(const Step& step) {
    for (const int buffer : buffers_of(step)) used_.insert(memory_of(buffer));
    for (const int buffer : written_buffers(step)) written_.insert(memory_of(buffer));
  }

  bool must_precede(const Step& step) const {
    return std::ranges::any_of(buffers_of(step), [&](int buffer) { return written_.contains(memory_of(buffer)); }) ||
           std::ranges::any_of(written_buffers(step), [&](int buffer) { return used_.contains(memory_of(buffer)); });
  }

 private:
  int64_t memory_of(int buffer) const {
    return plan_.buffers[buffer].kind == Buffer::Kind::port ? -1 - plan_.buffers[buffer].port : buffer;
  }

  const Plan& plan_;
  std::unordered_set<int64_t> used_, written_;
};

/// A plan's steps, given that the ports `result` and `argument` are one memory.
class SharedMemory {
 public:
  SharedMemory(const Plan& plan, int64_t result, std::optional<int64_t> argument)
      : plan_(plan), result_(result), argument_(argument) {}

  bool is_result(int buffer) const { return is_port(buffer, result_); }
  bool is_argument(int buffer) const { return is_port(buffer, argument_); }

  bool is_written_by(const Step& step) const {
    return std::ranges::any_of(written_buffers(step), [&](int buffer) { return is_result(buffer); });
  }
  bool is_read_by(const Step& step) const {
    return std::ranges::any_of(buffers_of(step), [&](int buffer) { return is_argument(buffer); });
  }

  bool is_copied_to_itself(const Step& step) const {
    if (!is_plain_loop(step)) return false;
    const Loop& loop = std::get<Loop>(step);
    if (loop.body.size() != 2 || loop.body[0].op != Op::load || loop.body[1].op != Op::store) return false;
    const Loop::Operand& from = loop.operands[loop.body[0].operand];
    const Loop::Operand& to = loop.operands[loop.body[1].operand];
    return is_argument(from.view.buffer) && is_result(to.view.buffer) && !to.accumulation && !to.reduction &&
           loop.body[0].offset == loop.body[1].offset && move_together(from, to);
  }

  /// Whether each iteration of a loop that writes it reads no element but the one that it then replaces.
  bool is_updated_elementwise_by(const Loop& loop) const {
    if (loop.first_reduced < std::ssize(loop.extents) || loop.block_rows > 1) return false;
    const auto target =
        std::ranges::find_if(loop.operands, [&](const Loop::Operand& each) { return is_result(each.view.buffer); });
    const Ints last_reader = last_readers(loop.body);
    int64_t last_read = 0;
    bool is_stored = false;
    for (int64_t i = 0; i < std::ssize(loop.body); ++i) {
      const Instruction& instruction = loop.body[i];
      if (instruction.operand == Instruction::kNone) continue;
      const Loop::Operand& operand = loop.operands[instruction.operand];
      if (instruction.op == Op::store && operand.lookup) return false;
      if (!is_argument(operand.view.buffer) && !is_result(operand.view.buffer)) continue;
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
  bool is_port(int buffer, std::optional<int64_t> port) const {
    return plan_.buffers[buffer].kind == Buffer::Kind::port && plan_.buffers[buffer].port == port;
  }

  const Plan& plan_;
  int64_t result_;
  std::optional<int64_t> argument_;
};

/// Where a last vector overlaps the one before, it now reads results. An accumulation leaves those lanes as they are.
void store_each_lane_once(Loop& loop) {
  for (const Instruction& instruction : loop.body) {
    if (!loop.ragged || instruction.op != Op::store) continue;
    std::optional<ir::Combiner>& accumulation = loop.operands[instruction.operand].accumulation;
    accumulation = accumulation.value_or(kReplace);
  }
}

}  // namespace

bool compute_in_place(Plan& plan, int64_t result, std::optional<int64_t> argument) {
  const SharedMemory memory(plan, result, argument);
  Postponed postponed(plan);
  std::vector<Step*> order;
  std::vector<Step*> later;
  for (Step& step : plan.steps) {
    // A scatter or an update of a slice starts from a copy of its base, and without that costs only what it changes.
    if (later.empty() && memory.is_copied_to_itself(step)) continue;
    if (!memory.is_written_by(step) && !postponed.must_precede(step)) {
      order.push_back(&step);
      continue;
    }
    if (!is_plain_loop(step)) return false;
    if (memory.is_read_by(step) && !(later.empty() && memory.is_updated_elementwise_by(std::get<Loop>(step))))
      return false;
    postponed.add(step);
    later.push_back(&step);
  }
  if (!later.empty() && memory.is_read_by(*later[0])) store_each_lane_once(std::get<Loop>(*later[0]));

  order.insert(order.end(), later.begin(), later.end());
  std::vector<Step> steps;
  steps.reserve(order.size());
  for (Step* step : order) steps.push_back(std::move(*step));
  plan.steps = std::move(steps);
  // So that no later change of order takes the two for different memory.
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    if (memory.is_argument(buffer)) plan.buffers[buffer].port = result;
  }
  plan_memory(plan);
  return true;
}

Plan split_off_last_loops(Plan& plan) {
  const auto first = std::find_if_not(plan.steps.rbegin(), plan.steps.rend(), is_plain_loop).base();
  Plan last{plan.machine, plan.buffers, {first, plan.steps.end()}, plan.workspace_bytes};
  plan.steps.erase(first, plan.steps.end());
  return last;
}

}  // namespace plait::compiler
