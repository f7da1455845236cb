#pragma once

#include "cpu/codegen/ssa.h"
#include "ir/primitive.h"

// What each elementwise primitive computes. A primitive with one input gets it as both arguments.

namespace plait::cpu {

Reg real_arithmetic(const ir::Primitive& primitive, Reg a, Reg b);

struct Complex {
  Reg real;
  /// Null in a real input or result.
  Reg imag;
};
Complex complex_arithmetic(const ir::Primitive& primitive, const Complex& a, const Complex& b);

}  // namespace plait::cpu
