#include <cmath>
#include <complex>
#include <numeric>

#include "cpu/library.h"
#include "cpu/library/batches.h"
#include "primitives/reduction.h"

// Running combinations along one axis. Half precision never reaches them.

namespace plait::cpu {
namespace {

using ir::Combiner;

/// Running sums and products are held in 64 bits: floats for accuracy, and integers unsigned so that they wrap.
template <typename T>
using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t,
                                std::conditional_t<std::is_floating_point_v<T>, double, std::complex<double>>>;

/// The running maximum or minimum. A NaN in `running` fails the comparison, and so stays.
template <bool kLargest>
struct Extreme {
  template <typename T>
  T operator()(T running, T next) const {
    if (std::isnan(next)) [[unlikely]]
      return next;
    return (kLargest ? next > running : next < running) ? next : running;
  }
};

// NOLINTBEGIN(bugprone-signed-char-misuse): an int8 is a number.

/// Several rows at once, since each element has to wait for the one before it.
template <int kRows, typename T, typename Running, typename Combine>
void scan_rows(const T* from, T* to, int64_t length, Combine combine) {
  std::array<Running, kRows> running;
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) running[row] = static_cast<Running>(to[row * length] = from[row * length]);
  for (int64_t i = 1; i < length; ++i) {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      running[row] = combine(running[row], static_cast<Running>(from[row * length + i]));
      to[row * length + i] = static_cast<T>(running[row]);
    }
  }
}

constexpr int64_t kMostColumns = 1024;
constexpr int64_t kRowsAhead = 2;
constexpr int64_t kLineBytes = 64;

/// The leading `columns` of `length` rows that lie `stride` apart.
template <typename T, typename Running, typename Combine>
void scan_columns(const T* from, T* to, int64_t length, int64_t stride, int64_t columns, Running* running,
                  Combine combine) {
  for (int64_t j = 0; j < columns; ++j) running[j] = static_cast<Running>(to[j] = from[j]);
  for (int64_t row = 1; row < length; ++row) {
    from += stride, to += stride;
    // The processor does not foresee the jump from one row's part to the next.
    for (int64_t j = 0; j < columns && columns < stride && row + kRowsAhead < length; j += kLineBytes / sizeof(T)) {
      __builtin_prefetch(from + kRowsAhead * stride + j);
      __builtin_prefetch(to + kRowsAhead * stride + j, /*for writing*/ 1);
    }
#pragma omp simd
    for (int64_t j = 0; j < columns; ++j) {
      running[j] = combine(running[j], static_cast<Running>(from[j]));
      to[j] = static_cast<T>(running[j]);
    }
  }
}

// NOLINTEND(bugprone-signed-char-misuse)

template <typename T, typename Running, typename Combine>
void cumulate_as(const Array& input, const Array& output, int64_t axis, Combine combine) {
  constexpr double kWorkPerElement = 2;
  const int64_t length = input.shape[axis];
  const int64_t inner = std::reduce(input.shape.begin() + axis + 1, input.shape.end(), int64_t{1}, std::multiplies());
  const int64_t outer = input.numel() / (length * inner);
  const T* from = input.as<T>();
  T* to = output.as<T>();
  if (inner == 1) {
    return for_ranges(outer, kWorkPerElement * length, [&](int64_t row, int64_t end) {
      for (; row + 4 <= end; row += 4)
        scan_rows<4, T, Running>(from + row * length, to + row * length, length, combine);
      for (; row < end; ++row) scan_rows<1, T, Running>(from + row * length, to + row * length, length, combine);
    });
  }
  // Memory is read fastest in long runs, so a row is cut only as far as the threads need.
  const int64_t shares = outer >= available_threads() ? 1 : std::clamp<int64_t>(inner / 64, 1, available_threads());
  const int64_t blocks = std::max(shares, (inner + kMostColumns - 1) / kMostColumns);
  for_ranges(outer * blocks, kWorkPerElement * length * inner / blocks, [&](int64_t begin, int64_t end) {
    std::array<Running, kMostColumns> running;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t column = inner * (item % blocks) / blocks;
      const int64_t first = item / blocks * length * inner + column;
      scan_columns<T, Running>(from + first, to + first, length, inner, inner * (item % blocks + 1) / blocks - column,
                               running.data(), combine);
    }
  });
}

void cumulate(const ir::Attributes& attributes, const std::vector<Array>& inputs, const std::vector<Array>& outputs) {
  const Array& input = inputs[0];
  if (input.numel() == 0) return;
  const int64_t axis = attributes[ir::attr::axis];
  Combiner combiner = attributes[ir::attr::combiner];
  if (input.dtype == bool_ && combiner == Combiner::add) combiner = Combiner::max;

  auto arithmetic = [&]<typename T>(T) {
    if (combiner == Combiner::add) return cumulate_as<T, Wide<T>>(input, outputs[0], axis, std::plus());
    cumulate_as<T, Wide<T>>(input, outputs[0], axis, std::multiplies());
  };
  if (input.dtype == complex64) return arithmetic(std::complex<float>());
  if (input.dtype == complex128) return arithmetic(std::complex<double>());
  if (combiner == Combiner::add || combiner == Combiner::mul) return with_real_type(input.dtype, arithmetic);
  with_real_type(input.dtype, [&]<typename T>(T) {
    if (combiner == Combiner::max) return cumulate_as<T, T>(input, outputs[0], axis, Extreme<true>());
    cumulate_as<T, T>(input, outputs[0], axis, Extreme<false>());
  });
}

const LibraryEntry kCumulateEntry(ir::kCumulate, cumulate);

}  // namespace
}  // namespace plait::cpu
