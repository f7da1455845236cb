#include <cmath>
#include <complex>

#include "core/axes.h"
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

template <typename T, typename Running, typename Combine>
void cumulate_as(const Array& input, const Array& output, int64_t axis, Combine combine) {
  constexpr int64_t kColumns = 256;
  const int64_t length = input.shape[axis];
  const int64_t inner = product(Ints(input.shape.begin() + axis + 1, input.shape.end()));
  const int64_t blocks = (inner + kColumns - 1) / kColumns;
  const int64_t count = input.numel() / (length * inner) * blocks;
  for_ranges(count, 3.0 * input.numel() / count, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t column = item % blocks * kColumns;
      const T* from = input.as<T>() + item / blocks * length * inner + column;
      T* to = output.as<T>() + (from - input.as<T>());
      if (inner == 1) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number.
        auto running = static_cast<Running>(to[0] = from[0]);
        for (int64_t i = 1; i < length; ++i) to[i] = static_cast<T>(running = combine(running, Running(from[i])));
        continue;
      }
      const int64_t columns = std::min(kColumns, inner - column);
      std::array<Running, kColumns> running;
      // NOLINTNEXTLINE(bugprone-signed-char-misuse)
      for (int64_t j = 0; j < columns; ++j) running[j] = static_cast<Running>(to[j] = from[j]);
      for (int64_t row = inner; row < length * inner; row += inner) {
        for (int64_t j = 0; j < columns; ++j) {
          to[row + j] = static_cast<T>(running[j] = combine(running[j], Running(from[row + j])));
        }
      }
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
    cumulate_as<T, T>(input, outputs[0], axis, [largest = combiner == Combiner::max](T running, T next) {
      return std::isnan(next) || (largest ? next > running : next < running) ? next : running;
    });
  });
}

const LibraryEntry kCumulateEntry(ir::kCumulate, cumulate);

}  // namespace
}  // namespace plait::cpu
