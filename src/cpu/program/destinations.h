#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cpu/program/trace.h"

namespace plait::cpu {

/// A result that may be computed in the memory that it is owed to.
struct Overwrite {
  /// Counts the destinations.
  size_t destination;
  /// Row-major ones if it is contiguous. All are positive.
  Ints strides;
  /// The only input that shares the memory, if there is one. It counts the arguments and then the leaves.
  std::optional<size_t> input;

  bool operator==(const Overwrite&) const = default;
};

/// For those of `destinations` that are too large for a copy to be free, and share their memory with
/// nothing but one input that begins where they do.
std::vector<Overwrite> possible_overwrites(std::span<const Array> destinations, std::span<const Array> arguments,
                                           const std::vector<Leaf>& leaves);

}  // namespace plait::cpu
