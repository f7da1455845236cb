#pragma once

#include <algorithm>

namespace plait {

/// A closed range of integers. An end beyond 64 bits is infinite.
struct Interval {
  using Bound = __int128_t;
  static constexpr Bound kInfinity = (Bound{1} << 63) + 1;

  Bound low = -kInfinity;
  Bound high = kInfinity;

  /// Widens ends that have left the finite range.
  static Interval saturated(Bound low, Bound high) {
    return {std::clamp(low, -kInfinity, kInfinity - 1), std::clamp(high, 1 - kInfinity, kInfinity)};
  }

  friend Interval operator+(Interval a, Interval b) {
    return saturated(std::min(a.low, b.low) == -kInfinity ? -kInfinity : a.low + b.low,
                     std::max(a.high, b.high) == kInfinity ? kInfinity : a.high + b.high);
  }

  friend Interval operator*(Interval a, Interval b) {
    auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    return saturated(low, high);
  }
};

}  // namespace plait
