#include "cpu/runtime/pack.h"

#include <array>
#include <cstring>

namespace plait::cpu {
namespace {

// Sixteen bytes, which every processor that plait runs on can shuffle.
using Floats = float __attribute__((vector_size(16)));
using Doubles = double __attribute__((vector_size(16)));

std::array<Doubles, 2> transposed(const std::array<Doubles, 2>& rows) {
  return {__builtin_shufflevector(rows[0], rows[1], 0, 2), __builtin_shufflevector(rows[0], rows[1], 1, 3)};
}

std::array<Floats, 4> transposed(const std::array<Floats, 4>& rows) {
  auto low = [](Floats a, Floats b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  auto high = [](Floats a, Floats b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
  const std::array<Floats, 4> mixed = {low(rows[0], rows[2]), high(rows[0], rows[2]), low(rows[1], rows[3]),
                                       high(rows[1], rows[3])};
  return {low(mixed[0], mixed[2]), high(mixed[0], mixed[2]), low(mixed[1], mixed[3]), high(mixed[1], mixed[3])};
}

template <typename T, typename Vector>
void pack_as(T* packed, int64_t pitch, const std::byte* source, std::span<const int64_t> depths,
             std::span<const int64_t> columns) {
  constexpr int64_t kLanes = sizeof(Vector) / sizeof(T);
  auto is_run = [](std::span<const int64_t> offsets, int64_t first, int64_t length) {
    bool run = first + length <= std::ssize(offsets);
    for (int64_t i = 1; run && i < length; ++i) run = offsets[first + i] == offsets[first] + i * int64_t{sizeof(T)};
    return run;
  };
  auto copy = [&]<int64_t kLength>(int64_t j, int64_t first_depth, int64_t end_depth) {
    const std::byte* column = source + columns[j];
    for (int64_t k = first_depth; k < end_depth; ++k)
      std::memcpy(packed + k * pitch + j, column + depths[k], kLength * sizeof(T));
    return kLength;
  };
  const int64_t depth = std::ssize(depths);
  int64_t transposable = 0;  // The leading depths that come in runs of a whole vector.
  while (is_run(depths, transposable, kLanes)) transposable += kLanes;

  for (int64_t j = 0; j < std::ssize(columns);) {
    if (is_run(columns, j, 4 * kLanes)) {
      j += copy.template operator()<4 * kLanes>(j, 0, depth);
    } else if (is_run(columns, j, kLanes)) {
      j += copy.template operator()<kLanes>(j, 0, depth);
    } else if (transposable == 0 || j + kLanes > std::ssize(columns)) {
      j += copy.template operator()<1>(j, 0, depth);
    } else {
      std::array<const std::byte*, kLanes> starts;
      for (int64_t i = 0; i < kLanes; ++i) starts[i] = source + columns[j + i];
      for (int64_t k = 0; k < transposable; k += kLanes) {
        std::array<Vector, kLanes> block;
        const int64_t offset = depths[k];
#pragma GCC unroll 4
        for (int64_t i = 0; i < kLanes; ++i) std::memcpy(&block[i], starts[i] + offset, sizeof(Vector));
        block = transposed(block);
#pragma GCC unroll 4
        for (int64_t i = 0; i < kLanes; ++i) std::memcpy(packed + (k + i) * pitch + j, &block[i], sizeof(Vector));
      }
      for (const int64_t end = j + kLanes; j < end;) j += copy.template operator()<1>(j, transposable, depth);
    }
  }
}

}  // namespace

void pack(std::byte* packed, int64_t pitch, const std::byte* source, std::span<const int64_t> depths,
          std::span<const int64_t> columns, int64_t itemsize) {
  if (itemsize == sizeof(float)) {
    pack_as<float, Floats>(reinterpret_cast<float*>(packed), pitch, source, depths, columns);
  } else {
    pack_as<double, Doubles>(reinterpret_cast<double*>(packed), pitch, source, depths, columns);
  }
}

}  // namespace plait::cpu
