#include <bit>
#include <cmath>
#include <numeric>

#include "cpu/library.h"
#include "cpu/library/batches.h"
#include "primitives/reduction.h"

// The order of each row, or its beginning. Half precision never reaches this.

namespace plait::cpu {
namespace {

/// Up to this length, comparing all pairs without a branch beats any method that has to guess one.
constexpr int64_t kLongestRanked = 64;
/// Up to this length, an item finds its place fastest by passing its neighbours.
constexpr int64_t kLongestInserted = 24;

template <typename T>
using KeyOf = std::conditional_t<sizeof(T) <= sizeof(int32_t), int32_t, int64_t>;

// The vectors that every processor has.
using FourKeys = int32_t __attribute__((vector_size(16)));
using TwoKeys = int64_t __attribute__((vector_size(16)));

/// An integer whose order is that of `x`, with NaN last and both zeros equal.
template <typename T>
KeyOf<T> sort_key(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    constexpr KeyOf<T> kLargest = std::numeric_limits<KeyOf<T>>::max();
    const auto bits = std::bit_cast<KeyOf<T>>(x);
    const KeyOf<T> magnitude = bits & kLargest;
    const KeyOf<T> sign = bits >> std::numeric_limits<KeyOf<T>>::digits;
    return std::isnan(x) ? kLargest : (magnitude ^ sign) - sign;
  }
}

/// Orders rows of one length, in memory that it keeps from one to the next.
template <typename T>
class Sorter {
 public:
  Sorter(int64_t length, int64_t count, bool descending) : length_(length), count_(count), flip_(descending ? -1 : 0) {}

  /// Writes the first `count` positions of the stable order.
  void order(const T* row, int64_t* positions) {
    if (count_ <= length_ / (count_ <= kLongestInserted ? 6 : 32)) {
      select(row);
    } else if (length_ <= kLongestRanked) {
      return rank(row, positions);
    } else {
      read(row);
      spare_.resize(length_);
      sort(items_.data(), length_);
    }
    for (int64_t i = 0; i < count_; ++i) positions[i] = items_[i].position;
  }

  /// Puts the ties in a whole stable order as `std::sort` would.
  void unsettle_ties(const T* row, int64_t* positions) {
    const auto key_at = [&](int64_t position) { return key_of(row[position]); };
    if (count_ < length_ || std::ranges::adjacent_find(positions, positions + count_, {}, key_at) == positions + count_)
      return;
    read(row);
    std::ranges::sort(items_, {}, &Item::key);
    std::ranges::transform(items_, positions, &Item::position);
  }

 private:
  using Key = KeyOf<T>;
  using Keys = std::conditional_t<sizeof(Key) == sizeof(int32_t), FourKeys, TwoKeys>;

  struct Item {
    Key key;
    int64_t position;

    auto operator<=>(const Item&) const = default;
  };

  Key key_of(T x) const { return sort_key(x) ^ flip_; }

  void read(const T* row) {
    items_.resize(length_);
    for (int64_t i = 0; i < length_; ++i) items_[i] = {key_of(row[i]), i};
  }

  /// An element's place is the number of smaller ones, and of earlier ones with that same number.
  void rank(const T* row, int64_t* positions) const {
    constexpr int64_t kLanes = sizeof(Keys) / sizeof(Key);
    std::array<Keys, kLongestRanked / kLanes> keys{};
    std::array<Keys, kLongestRanked> repeated;
    for (int64_t i = 0; i < length_; ++i) {
      keys[i / kLanes][i % kLanes] = key_of(row[i]);
      repeated[i] = Keys{} + key_of(row[i]);
    }
    std::array<int64_t, kLongestRanked> order;
    std::array<uint8_t, kLongestRanked> ties{};
    for (int64_t first = 0; first < length_; first += kLanes) {
      Keys smaller{};
      for (int64_t j = 0; j < length_; ++j) smaller -= repeated[j] < keys[first / kLanes];  // True is -1.
      for (int64_t i = 0; i < std::min(kLanes, length_ - first); ++i)
        order[smaller[i] + ties[smaller[i]]++] = first + i;
    }
    std::copy_n(order.begin(), count_, positions);
  }

  /// By a heap of the best so far. Once that has settled, most blocks of a row hold nothing to enter it.
  void select(const T* row) {
    constexpr int64_t kBlock = 16;
    items_.resize(count_);
    for (int64_t i = 0; i < count_; ++i) items_[i] = {key_of(row[i]), i};
    std::sort(items_.rbegin(), items_.rend());
    for (int64_t first = count_; first < length_; first += kBlock) {
      if (first + kBlock <= length_ && all_follow<kBlock>(row + first, row[items_.front().position])) continue;
      for (int64_t i = first; i < std::min(first + kBlock, length_); ++i) {
        if (key_of(row[i]) < items_.front().key) replace_last({key_of(row[i]), i});
      }
    }
    if (count_ <= kLongestInserted) return std::reverse(items_.begin(), items_.end());
    std::sort_heap(items_.begin(), items_.end());
  }

  /// Drops the top of the heap for `item`, which comes later in the row. A small heap is kept in falling order.
  void replace_last(Item item) {
    if (count_ <= kLongestInserted) {
      int64_t place = 0;
      for (; place + 1 < count_ && item.key < items_[place + 1].key; ++place) items_[place] = items_[place + 1];
      items_[place] = item;
      return;
    }
    std::pop_heap(items_.begin(), items_.end());
    items_.back() = item;
    std::push_heap(items_.begin(), items_.end());
  }

  /// False if there is a NaN.
  template <int kCount>
  bool all_follow(const T* elements, T bound) const {
    int at_least = 0, at_most = 0;
#pragma omp simd reduction(+ : at_least, at_most)
    for (int i = 0; i < kCount; ++i) {
      at_least += elements[i] >= bound ? 1 : 0;
      at_most += elements[i] <= bound ? 1 : 0;
    }
    return (flip_ == 0 ? at_least : at_most) == kCount;
  }

  /// By radix on the leading bits of the keys' range, enough of them to leave few items alike. Those are sorted again.
  void sort(Item* items, int64_t length) {
    using Bits = std::make_unsigned_t<Key>;
    constexpr int kDigitBits = 8;
    constexpr int kSpareBits = std::is_floating_point_v<T> ? 14 : 6;  // An exponent tells few items apart.
    if (length <= kLongestInserted) {
      for (int64_t i = 1; i < length; ++i) {
        for (int64_t j = i; j > 0 && items[j].key < items[j - 1].key; --j) std::swap(items[j], items[j - 1]);
      }
      return;
    }
    Key least = items[0].key, most = least;
    for (int64_t i = 1; i < length; ++i) least = std::min(least, items[i].key), most = std::max(most, items[i].key);
    const auto height = [least](Key key) -> Bits { return static_cast<Bits>(key) - static_cast<Bits>(least); };
    const int bits = static_cast<int>(std::bit_width(height(most)));
    const int digits =
        (static_cast<int>(std::bit_width(static_cast<uint64_t>(length))) + kSpareBits + kDigitBits - 1) / kDigitBits;
    // A last digit costs less than looking for the items that are alike.
    const int ignored = bits <= (digits + 1) * kDigitBits ? 0 : bits - digits * kDigitBits;

    Item* from = items;
    Item* to = spare_.data();
    for (int shift = ignored; shift < bits; shift += kDigitBits, std::swap(from, to)) {
      std::array<int64_t, 1 << kDigitBits> next{};
      const auto digit = [&](const Item& item) { return height(item.key) >> shift & (next.size() - 1); };
      for (int64_t i = 0; i < length; ++i) ++next[digit(from[i])];
      std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
      for (int64_t i = 0; i < length; ++i) to[next[digit(from[i])]++] = from[i];
    }
    if (from != items) std::copy_n(from, length, items);
    for (int64_t first = 0, end = 1; ignored > 0 && first < length; first = end++) {
      while (end < length && height(items[end].key) >> ignored == height(items[first].key) >> ignored) ++end;
      if (end - first > 1) sort(items + first, end - first);
    }
  }

  int64_t length_, count_;
  Key flip_;
  std::vector<Item> items_, spare_;
};

void argsort(const ir::Attributes& attributes, const std::vector<Array>& inputs, const std::vector<Array>& outputs) {
  if (outputs[0].numel() == 0) return;
  with_real_type(inputs[0].dtype, [&]<typename T>(T) {
    const Items<T> rows(inputs[0], 1);
    const Items<int64_t> positions(outputs[0], 1);
    for_ranges(rows.count(), 20.0 * rows.size(), [&](int64_t begin, int64_t end) {
      Sorter<T> sorter(rows.size(), positions.size(), attributes[ir::attr::descending]);
      const bool stable = attributes[ir::attr::stable];
      for (int64_t i = begin; i < end; ++i) {
        sorter.order(rows[i], positions[i]);
        if (!stable) sorter.unsettle_ties(rows[i], positions[i]);
      }
    });
  });
}

const LibraryEntry kArgsortEntry(ir::kArgsort, argsort);

}  // namespace
}  // namespace plait::cpu
