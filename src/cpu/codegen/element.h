#pragma once

#include "cpu/codegen/ssa.h"
#include "ir/primitive.h"

namespace plait::cpu {

/// Elements of any dtype in registers. Half-precision ones are held as float32.
struct Elements {
  DType dtype = bool_;
  Reg real;
  /// Only for complex dtypes. It has the width of `real`.
  Reg imag;

  int64_t width() const { return real.width; }

  /// `function` of each part.
  template <typename Function>
  Elements map(const Function& function) const {
    return {dtype, function(real), imag ? function(imag) : Reg{}};
  }
};

Elements constant(Emitter& emitter, Scalar number, DType dtype);
Elements select(Reg condition, const Elements& a, const Elements& b);

/// Where the lanes of a vector lie in memory: consecutively from one address, or each at its own.
struct Addresses {
  Regs starts;
  int64_t run = 1;
  /// Whether the first lane is the last in memory.
  bool reversed = false;
  /// From one real element of the run to the next.
  int64_t step = 1;
};
Elements load(const Addresses& addresses, DType dtype);
void store(const Addresses& addresses, const Elements& elements);

/// The elementwise `primitive`, with a result of `dtype`. This is the only place where such arithmetic is defined.
Elements apply(const ir::Primitive& primitive, DType dtype, const std::vector<Elements>& inputs);

}  // namespace plait::cpu
