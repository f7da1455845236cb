#include <cstddef>

#include "cpu/codegen/external.h"
#include "cpu/codegen/kernels.h"
#include "cpu/jit/target.h"

namespace plait::cpu {
namespace {

void emit(Emitter& emitter, DType dtype, int64_t strip, int64_t columns, bool masked, bool in_pairs) {
  // A last, partial vector overlaps the one before it, and a last, partial strip repeats its last row. Both compute
  // some elements twice and store the same value twice, which needs neither masks nor more kernels.
  const int64_t width = std::min(target().machine.lanes(dtype), columns);
  Ints starts;
  for (int64_t column = 0; column < columns; column += width)
    starts.push_back(std::min(column, columns - width) * itemsize(dtype));

  const Reg last_lanes = masked ? emitter.lane_numbers(int32, width) <
                                      cast(emitter.field(offsetof(MatmulWords, columns)) - (columns - width), int32)
                                : Reg{};
  auto mask_of = [&](size_t vector) { return vector % starts.size() + 1 == starts.size() ? last_lanes : Reg{}; };

  const Reg rows = emitter.field(offsetof(MatmulWords, rows));
  emitter.loop(rows, strip, {}, [&](Reg first_row, const Regs&) {
    auto row_addresses = [&](size_t base, size_t table) {
      Regs addresses;
      for (int64_t i = 0; i < strip; ++i)
        addresses.push_back(emitter.field(base) + entry(emitter.field(table), at_most(first_row + i, rows - 1)));
      return addresses;
    };
    auto result_addresses = [&] {
      Regs addresses;
      for (Reg c_row : row_addresses(offsetof(MatmulWords, c), offsetof(MatmulWords, c_rows))) {
        for (int64_t start : starts) addresses.push_back(c_row + start);
      }
      return addresses;
    };
    auto prefetch_results = [&] {
      for (Reg address : result_addresses()) prefetch(address, /*for_writing=*/true);
      return Regs{};
    };
    emitter.branch(cast(emitter.field(offsetof(MatmulWords, prefetch)), bool_), prefetch_results,
                   [] { return Regs{}; });
    const Regs a_rows = row_addresses(offsetof(MatmulWords, a), offsetof(MatmulWords, a_rows));
    const Reg a_depths = emitter.field(offsetof(MatmulWords, a_depths));
    const Reg b = emitter.field(offsetof(MatmulWords, b));
    const Reg b_depths = emitter.field(offsetof(MatmulWords, b_depths));

    const Regs zeros(strip * starts.size(), splat(emitter.constant(0, dtype), width));
    const Regs sums =
        emitter.loop(emitter.field(offsetof(MatmulWords, depth)), 1, zeros, [&](Reg k, const Regs& before) {
          const Reg b_row = b + entry(b_depths, k);
          Regs vectors;
          for (int64_t start : starts) vectors.push_back(load(b_row + start, dtype, width, mask_of(vectors.size())));
          const Reg a_offset = entry(a_depths, k);
          Regs after;
          for (Reg a_row : a_rows) {
            const Reg element = splat(load(a_row + a_offset, dtype), width);
            for (Reg vector : vectors) {
              const Reg sum = before[after.size()];
              after.push_back(in_pairs ? add_products_of_pairs(sum, element, vector) : sum + element * vector);
            }
          }
          return after;
        });

    const Regs addresses = result_addresses();
    auto add_to_memory = [&] {
      Regs totals;
      for (Reg address : addresses)
        totals.push_back(load(address, dtype, width, mask_of(totals.size())) + sums[totals.size()]);
      return totals;
    };
    const Regs totals = emitter.branch(cast(emitter.field(offsetof(MatmulWords, accumulate)), bool_), add_to_memory,
                                       [&] { return Regs(sums); });
    for (size_t i = 0; i < totals.size(); ++i) store(addresses[i], totals[i], mask_of(i));
    return Regs{};
  });
}

}  // namespace

KernelSource matmul_kernel(const compiler::Matmul& matmul, int64_t columns, bool masked) {
  const DType dtype = matmul.c.dtype;
  const int64_t strip = matmul.strip;
  const bool in_pairs = matmul.in_pairs;
  HashBuilder key;
  key.add("matmul");
  key.add(Ints{static_cast<int64_t>(dtype), strip, columns, masked, in_pairs});
  return {key.finish(), [=](Emitter& emitter) { emit(emitter, dtype, strip, columns, masked, in_pairs); }};
}

}  // namespace plait::cpu
