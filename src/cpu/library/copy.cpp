// Copies between arrays of any strides.

#include <bit>
#include <cstring>

#include "compiler/compile.h"
#include "core/interrupt.h"
#include "cpu/jit/target.h"
#include "cpu/library/batches.h"
#include "cpu/program.h"
#include "cpu/runtime/executable.h"

namespace plait::cpu {
namespace {

/// Below this, planning a copy takes longer than making it element by element.
constexpr int64_t kSmallestPlannedCopy = 16384;
/// A row of this many bytes is worth a call of `memcpy`.
constexpr int64_t kLongRowBytes = 128;

template <int64_t kBytes>
void fill_row(std::byte* to, const std::byte* element, int64_t count) {
  if (std::all_of(element, element + kBytes, [&](std::byte each) { return each == *element; })) {
    std::memset(to, static_cast<int>(*element), count * kBytes);
    return;
  }
  // Repeating what is filled, up to a length that stays in the cache, lets `memcpy` use the widest vectors.
  constexpr int64_t kLongestRepeat = 8192 / kBytes;
  std::memcpy(to, element, kBytes);
  for (int64_t filled = 1, step = 1; filled < count; filled += step) {
    step = std::min({filled, count - filled, kLongestRepeat});
    std::memcpy(to + filled * kBytes, to, step * kBytes);
  }
}

template <int64_t kBytes>
void copy_row_of(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride, int64_t count) {
  if (to_stride == 1 && from_stride == 1 && count * kBytes >= kLongRowBytes) {
    std::memcpy(to, from, count * kBytes);
  } else if (to_stride == 1 && from_stride == 0) {
    fill_row<kBytes>(to, from, count);
  } else {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + i * to_stride * kBytes, from + i * from_stride * kBytes, kBytes);
  }
}

auto row_copier(int64_t bytes) {
  constexpr std::array kByLogarithm{copy_row_of<1>, copy_row_of<2>, copy_row_of<4>, copy_row_of<8>, copy_row_of<16>};
  return kByLogarithm[std::countr_zero(static_cast<uint64_t>(bytes))];
}

void copy_rows(const Array& target, std::byte* to, const Array& source, const std::byte* from, size_t axis) {
  const int64_t bytes = itemsize(target.dtype);
  if (axis + 1 == target.shape.size())
    return row_copier(bytes)(to, target.strides[axis], from, source.strides[axis], target.shape[axis]);
  for (int64_t i = 0; i < target.shape[axis]; ++i) {
    copy_rows(target, to + i * target.strides[axis] * bytes, source, from + i * source.strides[axis] * bytes, axis + 1);
  }
}

void copy_by_plan(const Array& target, const Array& source) {
  const compiler::Plan plan = compiler::compile_copy(target, source, {cpu::target().machine, /*specialize=*/false});
  KernelBatch kernels;
  const Executable executable(plan, kernels);
  kernels.compile(/*reusable=*/true);
  const std::array<Address, 4> bases = {0, 0, address_of(source.data.get()), address_of(target.data.get())};
  executable.run(bases.data());
}

}  // namespace

void copy(const Array& target, const Array& source) {
  const int64_t count = target.numel();
  if (count == 0) return;
  const Uninterrupted whole_or_not_at_all;
  const bool is_uniform = std::ranges::all_of(source.strides, [](int64_t stride) { return stride == 0; });
  if (target.is_contiguous() && (is_uniform || source.is_contiguous())) {
    constexpr double kWorkPerByte = 0.25;
    const int64_t bytes = itemsize(target.dtype);
    const int64_t step = is_uniform ? 0 : 1;
    const auto copy_range = [&](int64_t begin, int64_t end) {
      row_copier(bytes)(target.data.get() + begin * bytes, 1, source.data.get() + begin * step * bytes, step,
                        end - begin);
    };
    for_ranges(count, kWorkPerByte * bytes, std::cref(copy_range));
  } else if (count < kSmallestPlannedCopy) {
    copy_rows(target, target.data.get(), source, source.data.get(), 0);
  } else {
    copy_by_plan(target, source);
  }
}

void write_back(std::vector<Array>& results, std::span<const Array> destinations) {
  const size_t kept = results.size() - destinations.size();
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (results[kept + i].data != destinations[i].data) copy(destinations[i], results[kept + i]);
  }
  results.resize(kept);
}

}  // namespace plait::cpu
