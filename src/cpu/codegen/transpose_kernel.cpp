#include "cpu/codegen/kernels.h"
#include "cpu/codegen/transposed.h"

namespace plait::cpu {
namespace {

constexpr int64_t kSource = 0;
constexpr int64_t kTarget = 1;

/// For a matrix of `rows` in one vector, of which one extent is small.
Reg transposed_within(Reg matrix, int64_t rows) {
  Ints indices;
  for (int64_t lane = 0; lane < matrix.width; ++lane)
    indices.push_back(lane % rows * (matrix.width / rows) + lane / rows);
  return shuffle(matrix, indices);
}

bool is_power_of_two(int64_t count) { return (count & (count - 1)) == 0; }

struct Transposition {
  Emitter& emitter;
  LoopWords words;
  /// The extents of a block along the last two loops.
  int64_t rows, columns;
  DType bits;

  void emit(int64_t level, Reg source, Reg target) const {
    if (level == words.loops) return emit_block(source, target);
    const int64_t step = level == words.loops - 1 ? columns : level == words.loops - 2 ? rows : 1;
    const Reg extent = emitter.word(level);
    const Reg source_stride = emitter.word(words.stride(kSource, level));
    const Reg target_stride = emitter.word(words.stride(kTarget, level));
    emitter.loop(extent, step, {}, [&](Reg index, const Regs&) {
      const Reg start = at_most(index, extent - step);  // The last block overlaps the one before.
      emit(level + 1, source + start * source_stride, target + start * target_stride);
      return Regs{};
    });
  }

  void emit_block(Reg source, Reg target) const {
    const Reg source_pitch = emitter.word(words.stride(kSource, words.loops - 1));
    const Reg target_pitch = emitter.word(words.stride(kTarget, words.loops - 2));
    Regs lines;
    for (int64_t i = 0; i < columns && is_power_of_two(rows); ++i, source = source + source_pitch)
      lines.push_back(load(source, bits, rows));
    if (!is_power_of_two(columns)) return store(target, transposed_within(concatenate(lines), columns));
    lines = is_power_of_two(rows)
                ? transposed(lines)
                : regrouped({transposed_within(load(source, bits, rows * columns), columns)}, columns);
    for (Reg line : lines) {
      store(target, line);
      target = target + target_pitch;
    }
  }
};

}  // namespace

KernelSource transpose_kernel(const compiler::Loop& loop) {
  const int64_t bytes = itemsize(loop.body[0].dtype);
  const DType bits = bytes == 8 ? float64 : bytes == 4 ? float32 : bytes == 2 ? int16 : int8;
  const LoopWords words{std::ssize(loop.extents)};
  HashBuilder key;
  key.add("transpose");
  key.add(Ints{bytes, words.loops, loop.block_rows, loop.width});
  return {key.finish(), [words, bits, rows = loop.block_rows, columns = loop.width](Emitter& emitter) {
            Transposition{emitter, words, rows, columns, bits}.emit(0, emitter.word(words.address(kSource)),
                                                                    emitter.word(words.address(kTarget)));
          }};
}

}  // namespace plait::cpu
