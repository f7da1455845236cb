#include "compiler/stages.h"

#include <set>

#include "compiler/cost.h"

namespace plait::compiler {
namespace {

using Op = Instruction::Op;
using Body = std::vector<Instruction>;

/// What passes between stages has to fit the nearest cache, and a larger body has enough independent work.
constexpr size_t kLargestBody = 256;
/// The cycles of work that repay starting a stage, and that repay each value which it leaves to a later one.
constexpr double kCyclesPerStage = 4;
constexpr double kCyclesPerValue = 4;

double cycles_of(const Instruction& instruction) {
  return instruction.op == Op::apply ? cost::operation(*instruction.primitive, instruction.dtype) : 0;
}

bool reads_what_it_writes(const Body& body) {
  std::set<int> written;
  for (const Instruction& each : body) {
    if (each.op == Op::store) written.insert(each.operand);
  }
  return std::ranges::any_of(
      body, [&](const Instruction& each) { return each.op == Op::load && written.contains(each.operand); });
}

/// Appends an instruction to `order`, after what it needs, and gives its place there.
int place(int index, const Body& body, std::vector<int>& places, Body& order) {
  if (places[index] != Instruction::kNone) return places[index];
  Instruction instruction = body[index];
  for (int& input : instruction.inputs) {
    if (input != Instruction::kNone) input = place(input, body, places, order);
  }
  order.push_back(instruction);
  return places[index] = static_cast<int>(order.size()) - 1;
}

/// Long chains and stores keep their order, and all else comes as late as it can.
Body in_order_of_need(const Body& body) {
  std::vector<int> places(body.size(), Instruction::kNone);
  Body order;
  for (int i = 0; i < std::ssize(body); ++i) {
    if (body[i].op == Op::store || is_long_chain(body[i])) place(i, body, places, order);
  }
  return order;
}

Ints stage_starts(const Body& body) {
  const Ints last_reader = last_readers(body);
  double remaining = 0;
  for (const Instruction& instruction : body) remaining += cycles_of(instruction);
  Ints starts;
  double cycles = 0;
  for (int64_t end = 0; end < std::ssize(body) && remaining >= kCyclesPerStage + kCyclesPerValue; ++end) {
    double values = 0;
    for (int64_t i = starts.empty() ? 0 : starts.back(); i < end; ++i)
      values += body[i].op == Op::apply && last_reader[i] >= end ? 1 : 0;
    if (cycles >= kCyclesPerStage + kCyclesPerValue * values) {
      starts.push_back(end);
      cycles = 0;
    }
    cycles += cycles_of(body[end]);
    remaining -= cycles_of(body[end]);
  }
  return starts;
}

}  // namespace

bool is_long_chain(const Instruction& instruction) {
  return instruction.op == Op::apply && cost::is_inlined_function(*instruction.primitive) &&
         is_floating(instruction.dtype);
}

bool is_loaded_again(const Instruction& instruction) {
  return instruction.op == Op::load && instruction.inputs[0] == Instruction::kNone;
}

std::optional<Stages> cut_into_stages(const Body& body) {
  if (body.size() > kLargestBody || std::ranges::none_of(body, is_long_chain) || reads_what_it_writes(body))
    return std::nullopt;
  Stages stages{in_order_of_need(body)};
  stages.starts = stage_starts(stages.body);
  return stages.starts.empty() ? std::nullopt : std::optional(std::move(stages));
}

Ints last_readers(const Body& body) {
  Ints readers(body.size());
  for (int64_t i = 0; i < std::ssize(body); ++i) {
    for (int input : body[i].inputs) {
      if (input != Instruction::kNone) readers[input] = i;
    }
  }
  return readers;
}

}  // namespace plait::compiler
