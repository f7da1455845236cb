#pragma once

#include <algorithm>
#include <vector>

#include "plait/core/size.h"

// Small algebra on lists of axes, and on the per-axis lists (shapes, strides) that they index.

namespace plait {

inline constexpr int64_t kMaxRank = 64;

/// begin, begin + 1, ..., end - 1.
Ints range(int64_t begin, int64_t end);
inline Ints range(int64_t end) { return range(0, end); }
/// The axes below `rank` that are not in `axes`, ascending.
Ints complement(const Ints& axes, int64_t rank);
Ints inverse_permutation(const Ints& permutation);
Ints shifted(Ints axes, int64_t by);
Ints sorted(Ints axes);
int64_t product(const Ints& extents);

/// The position of `item`, or -1.
inline int64_t position(const Ints& items, int64_t item) {
  auto found = std::find(items.begin(), items.end(), item);
  return found == items.end() ? -1 : found - items.begin();
}
inline bool contains(const Ints& items, int64_t item) { return position(items, item) >= 0; }
/// The position of each of `some` in `all`.
Ints positions(const Ints& all, const Ints& some);

// Lists as sets, in the order of `a` and then of `b`.
Ints either(Ints a, const Ints& b);
Ints both(Ints a, const Ints& b);
Ints without(Ints a, const Ints& b);

template <typename T>
std::vector<T> pick(const std::vector<T>& items, const Ints& positions) {
  std::vector<T> picked;
  picked.reserve(positions.size());
  for (int64_t i : positions) picked.push_back(items[i]);
  return picked;
}

template <typename T>
std::vector<T> omit(const std::vector<T>& items, const Ints& positions) {
  return pick(items, complement(positions, std::ssize(items)));
}

template <typename T>
std::vector<T> join(std::vector<T> front, const std::vector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// `items` from `begin` up to `end`, or to their end.
template <typename T>
std::vector<T> part(const std::vector<T>& items, int64_t begin, int64_t end = -1) {
  return {items.begin() + begin, end < 0 ? items.end() : items.begin() + end};
}

/// `items` with `replacements` at `positions`.
template <typename T>
std::vector<T> placed(std::vector<T> items, const Ints& positions, const std::vector<T>& replacements) {
  for (size_t i = 0; i < positions.size(); ++i) items[positions[i]] = replacements[i];
  return items;
}

template <typename T>
std::vector<T> inserted(std::vector<T> items, int64_t at, const std::type_identity_t<T>& item) {
  items.insert(items.begin() + at, item);
  return items;
}

/// Each size's `value()`.
Ints to_ints(const Shape& shape);
inline Shape to_shape(const Ints& extents) { return {extents.begin(), extents.end()}; }

/// The shape that both broadcast to, by NumPy's rule.
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace plait
