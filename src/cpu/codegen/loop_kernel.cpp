#include <bit>
#include <map>
#include <utility>

#include "compiler/stages.h"
#include "core/axes.h"
#include "core/pool.h"
#include "cpu/codegen/element.h"
#include "cpu/codegen/kernels.h"

namespace plait::cpu {
namespace {

using compiler::Instruction;
using compiler::Loop;
using compiler::View;
using Op = Instruction::Op;

/// What a kernel knows of an operand's stride along the vectors.
enum class Spacing : uint8_t { uniform, contiguous, reversed, masked, strided };

Spacing spacing_of(const Loop& loop, const Loop::Operand& operand) {
  const int64_t stride = operand.view.strides[loop.vector_loop].value();
  if (stride == -1 && !operand.lookup && operand.view.source == View::Source::memory) return Spacing::reversed;
  if (loop.width > 1 && compiler::is_masked(operand, stride)) return Spacing::masked;
  return stride == 0 ? Spacing::uniform : stride == 1 ? Spacing::contiguous : Spacing::strided;
}

Elements combine(ir::Combiner combiner, const Elements& a, const Elements& b) {
  return apply(ir::elementwise_of(combiner), a.dtype, {a, b});
}

class LoopEmitter {
 public:
  LoopEmitter(Emitter& emitter, const Loop& loop)
      : emitter_(emitter), loop_(loop), words_{std::ssize(loop.extents)}, lanes_(loop.register_width()) {}

  void emit() {
    Position start;
    for (int64_t i = 0; i < std::ssize(loop_.operands); ++i) {
      start.addresses.push_back(emitter_.word(words_.address(i)));
      if (loop_.operands[i].lookup)
        tables_[i] = {emitter_.word(words_.last_row(i)), emitter_.word(words_.row_stride(i))};
    }
    emit_nest(0, start, {});
    if (has_streamed_) emitter_.fence();
  }

 private:
  struct Position {
    /// Of each operand's first lane.
    Regs addresses;
    /// How many leading lanes an earlier vector has covered; null if it is none.
    Reg covered;
  };
  struct Table {
    Reg last_row, row_stride;
  };
  /// The result of an earlier instruction.
  using Values = std::function<Elements(int instruction)>;

  Reg fresh_lanes(const Position& position) const {
    return emitter_.lane_numbers(int32, lanes_) >= cast(position.covered, int32);
  }

  Position advanced(Position position, const Regs& strides, Reg index) const {
    for (size_t i = 0; i < strides.size(); ++i) position.addresses[i] = position.addresses[i] + index * strides[i];
    return position;
  }

  const Loop::Operand& operand(const Instruction& instruction) const { return loop_.operands[instruction.operand]; }
  bool reduces(const Instruction& instruction) const {
    return instruction.op == Op::store && operand(instruction).reduction;
  }

  Reg stride(int64_t index, int64_t level) {
    const Loop::Operand& each = loop_.operands[index];
    if (level != loop_.vector_loop || spacing_of(loop_, each) == Spacing::strided)
      return emitter_.word(words_.stride(index, level));
    return emitter_.constant(each.view.strides[level].value() * each.view.unit(), int64);
  }

  Regs strides_of(int64_t level) {
    Regs strides;
    for (int64_t i = 0; i < std::ssize(loop_.operands); ++i) strides.push_back(stride(i, level));
    return strides;
  }

  Elements identity(ir::Combiner combiner, DType dtype) {
    return constant(emitter_, ir::identity_of(combiner, dtype), dtype);
  }

  /// Emits the loops from `level` inward. The running reductions go in and out as their parts, end to end.
  Regs emit_nest(int64_t level, const Position& position, const Regs& running) {
    if (level != loop_.first_reduced || level == words_.loops) return emit_loop(level, position, running);
    Regs initial;
    for (const Instruction& instruction : loop_.body) {
      if (reduces(instruction)) append(initial, widened(identity(*operand(instruction).reduction, instruction.dtype)));
    }
    Regs totals = emit_loop(level, position, initial);
    auto next = totals.begin();
    for (const Instruction& instruction : loop_.body) {
      if (!reduces(instruction)) continue;
      const Elements total = take(next, instruction.dtype);
      const bool across_lanes = loop_.vector_loop >= loop_.first_reduced;
      write(instruction, position, {}, across_lanes ? fold_lanes(total, *operand(instruction).reduction) : total);
    }
    return {};
  }

  Regs emit_loop(int64_t level, const Position& position, const Regs& running) {
    if (level == words_.loops) {
      if (loop_.condition) return emit_repeated_body(position);
      return loop_.stage_starts.empty() ? emit_body(position, running) : emit_stages(position, running);
    }
    const Reg extent = emitter_.word(level);
    const Regs strides = strides_of(level);
    const bool vectorized = level == loop_.vector_loop;
    return emitter_.loop(extent, vectorized ? loop_.width : 1, running, [&](Reg index, const Regs& carried) {
      Position inner = position;
      if (vectorized && loop_.ragged) {
        const Reg start = at_most(index, extent - loop_.width);
        inner.covered = index - start;
        index = start;
      }
      return emit_nest(level + 1, advanced(inner, strides, index), carried);
    });
  }

  Regs emit_repeated_body(const Position& position) {
    const Instruction flag{.op = Op::load, .dtype = bool_, .operand = *loop_.condition};
    // The kernel returns now and then, so that a loop that never ends can be interrupted.
    constexpr int64_t kMostRunsPerCall = 1 << 16;
    emitter_.loop_while(
        [&](Reg runs) {
          return fold_lanes(read(flag, position, {}), ir::Combiner::max).real & (runs < kMostRunsPerCall);
        },
        [&] { emit_body(position, {}); });
    return {};
  }

  Regs emit_body(const Position& position, Regs running) {
    std::vector<Elements> values;
    values.reserve(loop_.body.size());
    auto total = running.begin();
    for (const Instruction& instruction : loop_.body)
      values.push_back(emit_instruction(instruction, position, [&](int input) { return values[input]; }, total));
    return running;
  }

  /// What a later stage needs goes through the stack, unless it can be read again or is the same in all lanes.
  Regs emit_stages(const Position& position, Regs running) {
    const auto count = std::ssize(loop_.body);
    const Ints last_reader = compiler::last_readers(loop_.body);
    std::vector<Elements> values(count);
    Regs stacked(count);
    const Regs strides = strides_of(loop_.vector_loop);
    const Ints bounds = join(join({0}, loop_.stage_starts), {count});
    int64_t totals_done = 0;
    for (size_t stage = 0; stage + 1 < bounds.size(); ++stage) {
      const int64_t begin = bounds[stage];
      const int64_t end = bounds[stage + 1];
      running = emitter_.loop(emitter_.constant(loop_.width, int64), lanes_, running, [&](Reg first, Regs carried) {
        Position part = advanced(position, strides, first);
        if (part.covered) part.covered = part.covered - first;
        // Each stage fetches ahead for some operands, which keeps the memory busy throughout.
        for (size_t i = stage; i < strides.size(); i += bounds.size() - 1)
          fetch_ahead(loop_.operands[i], part.addresses[i]);

        auto held_as = [&](int64_t i) { return compute_dtype(values[i].dtype); };
        auto slot = [&](int64_t i) { return Addresses{{stacked[i] + first * itemsize(held_as(i))}, lanes_}; };
        auto value = [&](int i) {
          if (i < begin && compiler::is_loaded_again(loop_.body[i])) return read(loop_.body[i], part, {});
          if (i >= begin || !stacked[i]) return values[i];
          const Elements held = load(slot(i), held_as(i));
          return Elements{values[i].dtype, held.real, held.imag};
        };
        auto total = carried.begin() + totals_done;
        for (int64_t i = begin; i < end; ++i) {
          values[i] = emit_instruction(loop_.body[i], part, value, total);
          if (last_reader[i] < end || compiler::is_loaded_again(loop_.body[i]) || values[i].width() == 1) continue;
          stacked[i] = emitter_.stack(loop_.width * itemsize(held_as(i)));
          store(slot(i), {held_as(i), values[i].real, values[i].imag});
        }
        totals_done = total - carried.begin();
        return carried;
      });
    }
    return running;
  }

  void fetch_ahead(const Loop::Operand& operand, Reg address) const {
    if (operand.view.source != View::Source::memory || spacing_of(loop_, operand) != Spacing::contiguous) return;
    constexpr int64_t kBytesAhead = 2048;
    for (int64_t byte = 0; byte < lanes_ * operand.view.unit(); byte += kBufferAlignment)
      prefetch(address + (kBytesAhead + byte), /*for_writing=*/false);
  }

  /// A reduction updates its parts, which `total` points to, and moves past them.
  Elements emit_instruction(const Instruction& instruction, const Position& position, const Values& value,
                            Regs::iterator& total) {
    std::vector<Elements> inputs;
    for (int input : instruction.inputs) {
      if (input != Instruction::kNone) inputs.push_back(value(input));
    }
    if (instruction.op == Op::constant) return constant(emitter_, instruction.number, instruction.dtype);
    if (instruction.op == Op::apply) return apply(*instruction.primitive, instruction.dtype, inputs);
    if (instruction.op == Op::load) return read(instruction, position, inputs.empty() ? Reg{} : inputs[0].real);
    if (!reduces(instruction)) {
      write(instruction, position, inputs.size() > 1 ? inputs[1].real : Reg{}, inputs[0]);
      return {};
    }
    const ir::Combiner combiner = *operand(instruction).reduction;
    const bool repeats = position.covered && loop_.vector_loop >= loop_.first_reduced;
    const auto parts = total;
    const Elements before = take(total, instruction.dtype);
    // Masking the term, not the total, keeps the select off the chain of dependent operations.
    const Elements term = repeats && combiner == ir::Combiner::add
                              ? select(fresh_lanes(position), inputs[0], identity(combiner, instruction.dtype))
                              : inputs[0];
    Elements after = combine(combiner, before, term);
    if (repeats && combiner == ir::Combiner::mul) after = select(fresh_lanes(position), after, before);
    parts[0] = after.real;
    if (after.imag) parts[1] = after.imag;
    return {};
  }

  /// `row` is null unless the operand has a lookup.
  Addresses locate(const Instruction& instruction, const Position& position, Reg row) {
    const int index = instruction.operand;
    const Spacing spacing = spacing_of(loop_, operand(instruction));
    Reg start = position.addresses[index];
    if (row) row = at_most(at_least(row, 0), tables_.at(index).last_row) * tables_.at(index).row_stride;
    if (row && row.width == 1) start = start + std::exchange(row, Reg{});
    const int64_t offset = instruction.offset * operand(instruction).view.unit();
    if (spacing == Spacing::reversed)
      return {{start + (offset - (lanes_ - 1) * operand(instruction).view.unit())}, lanes_, true};
    if (spacing == Spacing::masked)
      return {.starts = {start + offset},
              .run = lanes_,
              .step = operand(instruction).view.strides[loop_.vector_loop].value()};
    if (!row && spacing != Spacing::strided) return {{start + offset}, spacing == Spacing::uniform ? 1 : lanes_};

    Addresses each;
    const Reg step = stride(index, loop_.vector_loop);
    for (int64_t i = 0; i < lanes_; ++i) {
      const Reg address = start + step * i;
      each.starts.push_back((row ? address + lane(row, i) : address) + offset);
    }
    return each;
  }

  Elements read(const Instruction& instruction, const Position& position, Reg row) {
    const Addresses addresses = locate(instruction, position, row);
    if (operand(instruction).view.source == View::Source::memory) return load(addresses, instruction.dtype);
    return {int64, concatenate(addresses.starts) + emitter_.lane_numbers(int64, addresses.run)};
  }

  void write(const Instruction& instruction, const Position& position, Reg row, Elements value) {
    const Addresses addresses = locate(instruction, position, row);
    if (const std::optional<ir::Combiner> combiner = operand(instruction).accumulation) {
      const Elements before = load(addresses, instruction.dtype);
      if (*combiner != ir::Combiner::replace) value = combine(*combiner, before, value);
      if (position.covered) value = select(fresh_lanes(position), value, before);
    }
    if (!streams(instruction)) return store(addresses, value);
    has_streamed_ = true;
    const Reg start = addresses.starts[0];
    emitter_.branch(
        equal(start & (kBufferAlignment - 1), 0),
        [&] {
          stream(start, widened(value).real);
          return Regs{};
        },
        [&] {
          store(addresses, value);
          return Regs{};
        });
  }

  bool streams(const Instruction& store) const {
    const Loop::Operand& target = operand(store);
    return target.streams && !target.accumulation && !target.reduction && !target.lookup &&
           spacing_of(loop_, target) == Spacing::contiguous && (store.dtype == float32 || store.dtype == float64) &&
           lanes_ * itemsize(store.dtype) % kBufferAlignment == 0;
  }

  /// Combines the lanes pairwise.
  static Elements fold_lanes(Elements x, ir::Combiner combiner) {
    auto lanes = [](const Elements& from, int64_t begin, int64_t end) {
      return from.map([&](Reg part) { return shuffle(part, range(begin, end)); });
    };
    const auto whole = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(x.width())));
    if (whole < x.width())
      return combine(combiner, fold_lanes(lanes(x, 0, whole), combiner),
                     fold_lanes(lanes(x, whole, x.width()), combiner));
    for (int64_t half = whole / 2; half > 0; half /= 2)
      x = combine(combiner, lanes(x, 0, half), lanes(x, half, 2 * half));
    return x;
  }

  Elements widened(const Elements& x) const {
    return x.map([&](Reg part) { return splat(part, lanes_); });
  }

  static void append(Regs& parts, const Elements& x) {
    parts.push_back(x.real);
    if (x.imag) parts.push_back(x.imag);
  }

  static Elements take(Regs::iterator& next, DType dtype) {
    const Reg real = *next++;
    return {dtype, real, is_complex(dtype) ? *next++ : Reg{}};
  }

  Emitter& emitter_;
  const Loop& loop_;
  LoopWords words_;
  /// The width of the values in registers.
  int64_t lanes_;
  /// Of the operands with a lookup.
  std::map<int64_t, Table> tables_;
  bool has_streamed_ = false;
};

/// Covers all that `LoopEmitter` reads.
Hash key_of(const Loop& loop) {
  auto code = [](const std::optional<ir::Combiner>& combiner) {
    return combiner ? static_cast<int64_t>(*combiner) : -1;
  };
  HashBuilder key;
  key.add(Ints{std::ssize(loop.extents), loop.first_reduced, loop.vector_loop, loop.width, loop.ragged,
               loop.condition.value_or(-1), loop.stage_width});
  key.add(loop.stage_starts);
  for (const Loop::Operand& operand : loop.operands) {
    const Spacing spacing = spacing_of(loop, operand);
    key.add(Ints{static_cast<int64_t>(spacing),
                 spacing == Spacing::masked ? operand.view.strides[loop.vector_loop].value() : 0, operand.view.unit(),
                 static_cast<int64_t>(operand.view.source), code(operand.reduction), code(operand.accumulation),
                 operand.streams});
  }
  for (const Instruction& instruction : loop.body) {
    const std::complex<double> number = instruction.number.to_complex();
    key.add(Ints{static_cast<int64_t>(instruction.op), static_cast<int64_t>(instruction.dtype), instruction.inputs[0],
                 instruction.inputs[1], instruction.inputs[2], reinterpret_cast<intptr_t>(instruction.primitive),
                 instruction.operand, instruction.offset, instruction.number.to_int(),
                 std::bit_cast<int64_t>(number.real()), std::bit_cast<int64_t>(number.imag())});
  }
  return key.finish();
}

}  // namespace

KernelSource loop_kernel(const Loop& loop) {
  return {key_of(loop), [&loop](Emitter& emitter) { LoopEmitter(emitter, loop).emit(); }};
}

}  // namespace plait::cpu
