#pragma once

#include <array>

#include "cpu/codegen/ssa.h"

// Taking floating numbers apart and putting them together. AVX-512 has instructions for it; elsewhere it is done on the
// bits.

namespace plait::cpu {

/// Whether one instruction looks up every lane in a `Table`.
bool has_register_tables();
inline constexpr int kTableEntries = 16;
using Table = std::array<double, kTableEntries>;

/// The multiple of `unit`, a power of two, that is nearest to a small number.
class Rounded {
 public:
  explicit Rounded(Reg x, double unit = 1);

  Reg value() const;
  /// An integer of the same width, whose low bits count the units.
  Reg low_bits() const;
  /// The entry that those name. Only where `has_register_tables`.
  Reg look_up(Table table) const;
  /// 2^value, if that is a normal number and the unit is 1.
  Reg power_of_two() const;

 private:
  double shift_;
  Reg shifted_;
};

/// x 2^n, for an integer `n` of at most twice the largest exponent. It may be subnormal, or overflow. Where
/// `has_register_tables`, any other `n` is rounded down.
Reg scaled(Reg x, Reg n);

/// x = mantissa 2^exponent, with the mantissa in [3/4, 3/2). Zero and infinity have an infinite exponent, and for a
/// negative number one of the two is NaN.
struct Binade {
  explicit Binade(Reg x);

  Reg mantissa, exponent;
};

}  // namespace plait::cpu
