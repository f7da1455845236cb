#include "cpu/program/destinations.h"

#include "core/address_range.h"
#include "core/axes.h"

namespace plait::cpu {
namespace {

constexpr int64_t kFewestBytesInPlace = 16 << 10;

/// Whether each axis steps past all the elements of those that have shorter strides.
bool has_distinct_elements(const Array& array) {
  Ints axes = range(std::ssize(array.shape));
  std::ranges::sort(axes, {}, [&](int64_t axis) { return array.strides[axis]; });
  int64_t covered = 1;
  for (const int64_t axis : axes) {
    if (array.strides[axis] < (array.shape[axis] > 1 ? covered : 1)) return false;
    covered += (array.shape[axis] - 1) * array.strides[axis];
  }
  return true;
}

bool is_worth_overwriting(const Array& destination) {
  return destination.numel() * itemsize(destination.dtype) >= kFewestBytesInPlace &&
         (destination.is_contiguous() || has_distinct_elements(destination));
}

}  // namespace

std::vector<Overwrite> possible_overwrites(std::span<const Array> destinations, std::span<const Array> arguments,
                                           const std::vector<Leaf>& leaves) {
  if (std::ranges::none_of(destinations, is_worth_overwriting)) return {};
  std::vector<const Array*> arrays;
  for (const Array& argument : arguments) arrays.push_back(&argument);
  for (const Leaf& leaf : leaves) arrays.push_back(leaf.array);
  const size_t inputs = arrays.size();
  for (const Array& destination : destinations) arrays.push_back(&destination);
  std::vector<Reach> reaches;
  reaches.reserve(arrays.size());
  for (const Array* array : arrays) reaches.push_back(array != nullptr ? address_range(*array) : Reach{});

  std::vector<Overwrite> overwrites;
  for (size_t own = inputs; own < arrays.size(); ++own) {
    const Array& memory = *arrays[own];
    Overwrite overwrite{own - inputs, memory.is_contiguous() ? contiguous_strides(memory.shape) : memory.strides};
    bool is_possible = is_worth_overwriting(memory);
    for (size_t other = 0; other < arrays.size() && is_possible; ++other) {
      if (other == own || !reaches[other].meets(reaches[own])) continue;
      is_possible = other < inputs && !overwrite.input && arrays[other]->data == memory.data;
      overwrite.input = other;
    }
    if (is_possible) overwrites.push_back(overwrite);
  }
  return overwrites;
}

}  // namespace plait::cpu
