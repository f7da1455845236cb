#include "compiler/regions/lower_lanes.h"

#include <bit>
#include <map>

#include "compiler/schedule_loop.h"
#include "compiler/sizes.h"
#include "core/axes.h"

// A tile's inputs are copied into rows that hold one element of every example, the program runs from rows to rows,
// and the results are copied back. A long program is cut into several loops, which pass values on through spare rows.

namespace plait::compiler {
namespace {

using Op = Instruction::Op;
constexpr int kNone = Instruction::kNone;

/// LLVM's time is superlinear in the length of a body, and the processor caches only so many decoded instructions.
constexpr int kLongestBody = 512;

int body_of(int instruction) { return instruction / kLongestBody; }

/// Lanes enough for the narrowest dtype, which every loop's width then divides.
int64_t vector_extent(const ScalarProgram& program, const Machine& machine) {
  int64_t lanes = 1;
  for (const Instruction& instruction : program) {
    if (instruction.dtype != bool_) lanes = std::max(lanes, machine.lanes(instruction.dtype));
  }
  return lanes;
}

/// Gives a spare row to each value that a later body reads. A row is free again after the last such body.
struct SpareRows {
  explicit SpareRows(const ScalarProgram& program) : row(program.size(), kNone) {
    const int size = static_cast<int>(program.size());
    std::vector<int> last_reader(size);
    for (int i = 0; i < size; ++i) {
      for (int input : program[i].inputs) {
        if (input != kNone) last_reader[input] = body_of(i);
      }
    }
    std::vector<std::vector<int>> expiring(body_of(size) + 1);
    std::map<DType, std::vector<int>> free;
    for (int i = 0; i < size; ++i) {
      if (i > 0 && body_of(i) != body_of(i - 1)) {
        for (int value : expiring[body_of(i - 1)]) free[program[value].dtype].push_back(row[value]);
      }
      if (program[i].op != Op::apply || last_reader[i] <= body_of(i)) continue;
      std::vector<int>& rows = free[program[i].dtype];
      if (rows.empty()) rows.push_back(counts[program[i].dtype]++);
      row[i] = rows.back();
      rows.pop_back();
      expiring[last_reader[i]].push_back(i);
    }
  }

  std::vector<int> row;
  std::map<DType, int> counts;
};

class LaneLowering {
 public:
  LaneLowering(const Region& region, Size count, PlanBuilder& builder)
      : region_(region), program_(region.lanes), spare_(program_), builder_(builder), count_(count) {
    vector_ = vector_extent(program_, builder.machine());
    lanes_ = round_up(count, vector_);
    pitch_ = round_up(region.tile_extent.value(), vector_);
    for (const auto& [dtype, rows] : spare_.counts) spare_rows_.emplace(dtype, Rows(sliced_rows(dtype, {rows}), 1));
  }

  void add_input(const View& argument, int64_t axis) {
    if (axis == kWhole) {
      inputs_.push_back({builder_.in_memory(argument), 0});
      return;
    }
    const Ints order = examples_last(argument, axis);
    const View source = transposed(argument, order);
    const int64_t last = std::ssize(order) - 1;
    const View rows = allocate_rows(argument.dtype, omit(argument.shape, {axis}));
    if (!provably_equal(lanes_, count_)) {
      // Idle lanes repeat an example, since stray bits there could send a whole vector down a slower path.
      View repeated = sliced(source, last, 0, vector_);
      repeated.strides[last] = 0;
      builder_.copy({sliced(rows, last, lanes_ - vector_, vector_)}, repeated);
    }
    builder_.copy({sliced(rows, last, 0, count_)}, source);
    inputs_.push_back({sliced(rows, last, 0, 1), 1});
  }

  void lower(const std::vector<Target>& results) {
    for (size_t i = 0; i < results.size(); ++i) {
      const View& view = results[i].view;
      outputs_.push_back({sliced_rows(view.dtype, omit(view.shape, {region_.outputs[i].axis})), 1});
    }
    for (int first = 0; first < std::ssize(program_); first += kLongestBody) add_body(first);
    for (size_t i = 0; i < results.size(); ++i) {
      const int64_t last = std::ssize(outputs_[i].first_lane.shape) - 1;
      const View rows = sliced(outputs_[i].first_lane, last, 0, count_);
      if (const std::optional<ir::Combiner> combiner = region_.outputs[i].combiner) {
        LoopNest nest(rows.shape);
        nest.set_role({last}, LoopNest::Role::reduced);
        nest.store(nest.load(rows), results[i], combiner);
        nest.schedule(builder_);
      } else {
        builder_.copy({transposed(results[i].view, examples_last(results[i].view, region_.outputs[i].axis))}, rows);
      }
    }
  }

 private:
  /// Where the elements of a value lie.
  struct Rows {
    Rows(View view, int64_t lane_stride)
        : first_lane(std::move(view)), lane_stride(lane_stride), offsets(addresses_of(first_lane)) {}

    View first_lane;
    int64_t lane_stride;
    Ints offsets;
  };

  static Ints examples_last(const View& view, int64_t axis) {
    return join(complement({axis}, std::ssize(view.shape)), {axis});
  }
  View allocate_rows(DType dtype, const Shape& shape) { return builder_.allocate(dtype, join(shape, {pitch_})); }
  View sliced_rows(DType dtype, const Shape& shape) {
    return sliced(allocate_rows(dtype, shape), std::ssize(shape), 0, 1);
  }

  void add_body(int first) {
    LoopNest nest({lanes_});
    std::map<const Rows*, int> operands;
    auto access = [&](Op op, const Rows& rows, int64_t position, int value) {
      const auto [operand, is_new] = operands.try_emplace(&rows);
      if (is_new)
        operand->second = nest.add(Loop::Operand{
            .view = {.buffer = rows.first_lane.buffer, .dtype = rows.first_lane.dtype, .strides = {rows.lane_stride}}});
      return nest.add({.op = op,
                       .dtype = rows.first_lane.dtype,
                       .inputs = {value, kNone, kNone},
                       .operand = operand->second,
                       .offset = rows.offsets[position]});
    };
    std::unordered_map<int, int> registers;
    auto fetch = [&](int value) {
      const auto [known, is_new] = registers.try_emplace(value);
      const Instruction& source = program_[value];
      if (is_new) {
        known->second = source.op == Op::constant ? nest.add(source)
                        : source.op == Op::load
                            ? access(Op::load, inputs_[source.operand], source.offset, kNone)
                            : access(Op::load, spare_rows_.at(source.dtype), spare_.row[value], kNone);
      }
      return known->second;
    };
    for (int i = first; i < std::min<int64_t>(first + kLongestBody, std::ssize(program_)); ++i) {
      Instruction instruction = program_[i];
      for (int& input : instruction.inputs) input = input == kNone ? kNone : fetch(input);
      if (instruction.op == Op::store)
        access(Op::store, outputs_[instruction.operand], instruction.offset, instruction.inputs[0]);
      if (instruction.op != Op::apply) continue;
      registers.emplace(i, nest.add(instruction));
      if (spare_.row[i] != kNone) access(Op::store, spare_rows_.at(instruction.dtype), spare_.row[i], registers.at(i));
    }
    if (!operands.empty()) nest.schedule(builder_);
  }

  const Region& region_;
  const ScalarProgram& program_;
  SpareRows spare_;
  PlanBuilder& builder_;
  /// The examples, and the whole vectors that cover them.
  Size count_, lanes_;
  /// The lengths of a vector and of a row.
  int64_t vector_, pitch_;
  std::vector<Rows> inputs_, outputs_;
  std::map<DType, Rows> spare_rows_;
};

}  // namespace

int64_t lane_tile_extent(const ScalarProgram& program, Size extent, const Machine& machine) {
  int64_t example_bytes = 1;
  for (const auto& [dtype, rows] : SpareRows(program).counts) example_bytes += rows * itemsize(dtype);
  for (const Instruction& instruction : program) {
    if (instruction.op == Op::load || instruction.op == Op::store) example_bytes += itemsize(instruction.dtype);
  }
  // The rows fit the nearest cache if they can; the least is what makes calling each loop worth while.
  const int64_t vector = vector_extent(program, machine);
  const int64_t fitting = std::max(machine.cache_bytes / 32 / example_bytes / vector, int64_t{2});
  const int64_t shared_out = std::max(estimate(extent) / machine.cores / vector, int64_t{1});
  const int64_t tile = vector * static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(fitting, shared_out)));
  return std::min(extent.known().value_or(tile), tile);
}

void lower_lanes(const Region& region, Size count, const std::vector<View>& arguments,
                 const std::vector<Target>& results, PlanBuilder& builder) {
  LaneLowering lowering(region, count, builder);
  for (size_t i = 0; i < arguments.size(); ++i) lowering.add_input(arguments[i], region.input_axes[i]);
  lowering.lower(results);
}

}  // namespace plait::compiler
