#pragma once

#include "cpu/codegen/ssa.h"

// Taking floating numbers apart and putting them together. AVX-512 has instructions for it; elsewhere it is done on the
// bits.

namespace plait::cpu {

/// The integer nearest to a small number.
class Rounded {
 public:
  explicit Rounded(Reg x);

  Reg value() const;
  /// An integer of the same width, whose low bits are those of the value.
  Reg low_bits() const;
  /// 2^value, if that is a normal number.
  Reg power_of_two() const;

 private:
  Reg shifted_;
};

/// x 2^n, for an integer `n` of at most twice the largest exponent. It may be subnormal, or overflow.
Reg scaled(Reg x, Reg n);

/// x = mantissa 2^exponent, with the mantissa in [3/4, 3/2). Zero and infinity have an infinite exponent, and for a
/// negative number one of the two is NaN.
struct Binade {
  explicit Binade(Reg x);

  Reg mantissa, exponent;
};

}  // namespace plait::cpu
