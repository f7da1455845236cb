#include <cstddef>

#include "cpu/codegen/kernels.h"
#include "cpu/codegen/transposed.h"

namespace plait::cpu {
namespace {

class PackEmitter {
 public:
  PackEmitter(Emitter& emitter, const PackBlock& block)
      : emitter_(emitter),
        block_(block),
        depth_(emitter_.field(offsetof(PackWords, depth))),
        columns_(emitter_.field(offsetof(PackWords, columns))) {}

  /// Row by row, as the source lies. The processor does not foresee the jump from one to the next.
  void emit_copy() {
    constexpr int64_t kRowsAhead = 16;
    emitter_.loop(depth_, 1, {}, [&](Reg k, const Regs&) {
      const Reg row = source_row(k);
      const Reg later_row = source_row(at_most(k + kRowsAhead, depth_ - 1));
      return emitter_.loop(columns_, block_.columns, {}, [&](Reg j, const Regs&) {
        const Reg offset = entry(emitter_.field(offsetof(PackWords, column_offsets)), j);
        prefetch(later_row + offset, /*for_writing=*/false);
        store(packed(k, j), load_runs({row + offset}, block_.columns, columns_ - j)[0]);
        return Regs{};
      });
    });
  }

  void emit_transposition() {
    emitter_.loop(columns_, block_.columns, {}, [&](Reg j, const Regs&) {
      Regs columns;
      for (int64_t i = 0; i < block_.columns; ++i) {
        const Reg offset = entry(emitter_.field(offsetof(PackWords, column_offsets)), at_most(j + i, columns_ - 1));
        columns.push_back(emitter_.field(offsetof(PackWords, source)) + offset);
      }
      return emitter_.loop(depth_, block_.depth, {}, [&](Reg k, const Regs&) {
        const Reg offset = entry(emitter_.field(offsetof(PackWords, depth_offsets)), k);
        Regs starts;
        for (Reg column : columns) starts.push_back(column + offset);
        Reg target = packed(k, j);
        const Reg pitch = emitter_.field(offsetof(PackWords, pitch));
        for (Reg row : transposed(load_runs(starts, block_.depth, depth_ - k))) {
          store(target, row);
          target = target + pitch;
        }
        return Regs{};
      });
    });
  }

 private:
  Reg source_row(Reg k) const {
    return emitter_.field(offsetof(PackWords, source)) + entry(emitter_.field(offsetof(PackWords, depth_offsets)), k);
  }

  Reg packed(Reg k, Reg j) const {
    return emitter_.field(offsetof(PackWords, packed)) + k * emitter_.field(offsetof(PackWords, pitch)) +
           entry(emitter_.field(offsetof(PackWords, packed_offsets)), j);
  }

  /// A vector from each of `starts`, of which only `available` elements may be read.
  Regs load_runs(const Regs& starts, int64_t width, Reg available) const {
    auto load_all = [&](Reg mask) {
      Regs runs;
      for (Reg start : starts) runs.push_back(load(start, block_.dtype, width, mask));
      return runs;
    };
    if (width == 1) return load_all({});
    return emitter_.branch(
        available < width, [&] { return load_all(emitter_.lane_numbers(int32, width) < cast(available, int32)); },
        [&] { return load_all({}); });
  }

  Emitter& emitter_;
  PackBlock block_;
  Reg depth_, columns_;
};

}  // namespace

KernelSource pack_kernel(const PackBlock& block) {
  HashBuilder key;
  key.add("pack");
  key.add(Ints{static_cast<int64_t>(block.dtype), block.depth, block.columns});
  return {key.finish(), [block](Emitter& emitter) {
            PackEmitter pack(emitter, block);
            block.depth == 1 ? pack.emit_copy() : pack.emit_transposition();
          }};
}

}  // namespace plait::cpu
