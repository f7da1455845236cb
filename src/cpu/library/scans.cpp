#include <bit>
#include <cmath>
#include <complex>
#include <numeric>

#include "core/axes.h"
#include "cpu/library.h"
#include "cpu/parallel.h"
#include "primitives/reduction.h"

// Kernels that work along one axis at a time: running combinations and sorting. Half precision never reaches them.

namespace plait::cpu {
namespace {

using ir::Combiner;

/// The elements that are worth a task of their own.
constexpr int64_t kTaskElements = 1 << 14;

/// Calls `body` with a value of the C++ type that holds `dtype`.
template <typename Body>
void with_real_type(DType dtype, const Body& body) {
  switch (dtype) {
    case int8:
      return body(int8_t{});
    case int16:
      return body(int16_t{});
    case int32:
      return body(int32_t{});
    case int64:
      return body(int64_t{});
    case float32:
      return body(float{});
    case float64:
      return body(double{});
    default:
      return body(uint8_t{});
  }
}

/// Calls `run` on ranges that cover `count` items of `size` elements each.
void in_ranges(int64_t count, int64_t size, const std::function<void(int64_t, int64_t)>& run) {
  const int64_t tasks = std::clamp<int64_t>(count * size / kTaskElements, 1, count);
  parallel_for(tasks, [&](int64_t task) { run(count * task / tasks, count * (task + 1) / tasks); });
}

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
  in_ranges(count, input.numel() / count, [&](int64_t begin, int64_t end) {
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

/// An integer whose order is that of `x`, with NaN last and both zeros equal.
template <typename T>
uint64_t sort_key(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(x) - static_cast<uint64_t>(std::numeric_limits<T>::min());
  } else {
    using Bits = std::conditional_t<sizeof(T) == sizeof(uint32_t), uint32_t, uint64_t>;
    constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
    if (std::isnan(x)) return ~Bits{0};
    const auto bits = std::bit_cast<Bits>(x == 0 ? T{0} : x);
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  }
}

struct Keyed {
  uint64_t key;
  int64_t index;
};

constexpr int64_t kShortestRadixSort = 64;

/// Stable. Long rows go by radix, one pass for each byte in which their keys differ.
void sort_by_key(std::vector<Keyed>& items, std::vector<Keyed>& scratch) {
  if (std::ssize(items) < kShortestRadixSort) {
    for (size_t i = 1; i < items.size(); ++i) {
      for (size_t j = i; j > 0 && items[j].key < items[j - 1].key; --j) std::swap(items[j], items[j - 1]);
    }
    return;
  }
  uint64_t differing = 0;
  for (const Keyed& item : items) differing |= item.key ^ items[0].key;
  scratch.resize(items.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differing >> shift & 0xff) == 0) continue;
    std::array<int64_t, 256> next{};
    for (const Keyed& item : items) ++next[item.key >> shift & 0xff];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
    for (const Keyed& item : items) scratch[next[item.key >> shift & 0xff]++] = item;
    items.swap(scratch);
  }
}

/// Leaves the first `count` of the stable order in `items`. Once the heap has settled, a key costs one comparison.
template <typename KeyAt>
void select_first(std::vector<Keyed>& items, int64_t count, int64_t length, const KeyAt& key_at) {
  auto before = [](const Keyed& a, const Keyed& b) { return a.key != b.key ? a.key < b.key : a.index < b.index; };
  for (int64_t i = 0; i < count; ++i) items[i] = {key_at(i), i};
  std::make_heap(items.begin(), items.end(), before);
  for (int64_t i = count; i < length; ++i) {
    if (key_at(i) >= items.front().key) continue;
    std::pop_heap(items.begin(), items.end(), before);
    items.back() = {key_at(i), i};
    std::push_heap(items.begin(), items.end(), before);
  }
  std::sort_heap(items.begin(), items.end(), before);
}

void argsort(const ir::Attributes& attributes, const std::vector<Array>& inputs, const std::vector<Array>& outputs) {
  const Array& input = inputs[0];
  if (outputs[0].numel() == 0) return;
  const int64_t length = input.shape.back();
  const int64_t count = outputs[0].shape.back();
  const bool selects = count <= (length < kShortestRadixSort ? length / 4 : length / 32);
  const bool stable = attributes[ir::attr::stable];
  const uint64_t flip = attributes[ir::attr::descending] ? ~uint64_t{0} : 0;
  in_ranges(input.numel() / length, 8 * length, [&](int64_t begin, int64_t end) {
    std::vector<Keyed> items(selects ? count : length);
    std::vector<Keyed> scratch;
    for (int64_t row = begin; row < end; ++row) {
      with_real_type(input.dtype, [&]<typename T>(T) {
        auto key_at = [elements = input.as<T>() + row * length, flip](int64_t i) {
          return sort_key(elements[i]) ^ flip;
        };
        if (selects) return select_first(items, count, length, key_at);
        for (int64_t i = 0; i < length; ++i) items[i] = {key_at(i), i};
        sort_by_key(items, scratch);
        if (stable || std::ranges::adjacent_find(items, {}, &Keyed::key) == items.end()) return;
        for (int64_t i = 0; i < length; ++i) items[i] = {key_at(i), i};
        std::ranges::sort(items, {}, &Keyed::key);
      });
      for (int64_t i = 0; i < count; ++i) outputs[0].as<int64_t>()[row * count + i] = items[i].index;
    }
  });
}

const LibraryEntry kCumulateEntry(ir::kCumulate, cumulate);
const LibraryEntry kArgsortEntry(ir::kArgsort, argsort);

}  // namespace
}  // namespace plait::cpu
