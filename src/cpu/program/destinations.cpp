#include "cpu/program/destinations.h"

#include "core/address_range.h"

namespace plait::cpu {
namespace {

constexpr int64_t kFewestBytesInPlace = 16 << 10;

bool is_worth_overwriting(const Array& destination) {
  return destination.numel() * itemsize(destination.dtype) >= kFewestBytesInPlace && destination.is_contiguous();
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
    Overwrite overwrite{own - inputs, std::nullopt};
    bool is_possible = is_worth_overwriting(*arrays[own]);
    for (size_t other = 0; other < arrays.size() && is_possible; ++other) {
      if (other == own || !reaches[other].meets(reaches[own])) continue;
      is_possible = other < inputs && !overwrite.input && arrays[other]->data == arrays[own]->data;
      overwrite.input = other;
    }
    if (is_possible) overwrites.push_back(overwrite);
  }
  return overwrites;
}

}  // namespace plait::cpu
