#include "cpu/library/nonzero.h"

#include <numeric>

#include "cpu/library/batches.h"

namespace plait::cpu {
namespace {

constexpr int64_t kBlock = 4096;

int64_t count_true(const uint8_t* flags, int64_t length) {
  uint16_t count = 0;
#pragma omp simd reduction(+ : count)
  for (int64_t i = 0; i < length; ++i) count += flags[i] != 0 ? 1 : 0;
  return count;
}

/// Writes the coordinates of the `count` true elements of the block that starts at the position `first`.
void write_block(const Array& flags, int64_t first, int64_t count, int64_t* coordinates) {
  std::array<uint16_t, kBlock> offsets;
  const uint8_t* block = flags.as<uint8_t>() + first;
  // Writing every offset, and moving on only after a true one, leaves no branch to guess.
  for (int64_t i = 0, found = 0; found < count; found += block[i++] != 0 ? 1 : 0) offsets[found] = i;

  const int64_t rank = std::ssize(flags.shape);
  int64_t stride = 1;
  for (int64_t axis = rank - 1; axis >= 0; stride *= flags.shape[axis--]) {
    const int64_t extent = flags.shape[axis];
    int64_t* column = coordinates + axis;
    if (stride == 1) {
      int64_t row_start = -(first % extent);
      for (int64_t i = 0; i < count; ++i) {
        while (offsets[i] - row_start >= extent) row_start += extent;
        column[i * rank] = offsets[i] - row_start;
      }
      continue;
    }
    int64_t coordinate = first / stride % extent;
    for (int64_t i = 0, end = stride - first % stride; i < count; end += stride) {
      for (; i < count && offsets[i] < end; ++i) column[i * rank] = coordinate;
      coordinate = coordinate + 1 == extent ? 0 : coordinate + 1;
    }
  }
}

}  // namespace

Array true_coordinates(const Array& flags) {
  const int64_t length = flags.numel();
  const int64_t rank = std::ssize(flags.shape);
  const int64_t blocks = (length + kBlock - 1) / kBlock;
  Ints starts(blocks + 1);
  for_ranges(blocks, kBlock / 8.0, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block)
      starts[block + 1] = count_true(flags.as<uint8_t>() + block * kBlock, std::min(kBlock, length - block * kBlock));
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  Array coordinates = Array::allocate(int64, {starts.back(), rank});
  for_ranges(blocks, 3.0 * kBlock, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      write_block(flags, block * kBlock, starts[block + 1] - starts[block],
                  coordinates.as<int64_t>() + starts[block] * rank);
    }
  });
  return coordinates;
}

}  // namespace plait::cpu
