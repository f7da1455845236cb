#pragma once

#include "cpu/codegen/ssa.h"

// Elementary functions of float32 and float64 vectors, inlined. Each is within 4 ULP over the whole range, subnormal
// numbers included, and treats NaN, infinities and signed zeros as C does.

namespace plait::cpu {

Reg exp(Reg x);
Reg expm1(Reg x);
Reg log(Reg x);
Reg log1p(Reg x);
Reg logistic(Reg x);
Reg erf(Reg x);

/// The sine and the cosine of one value share nearly all their work.
Reg sin(Reg x);
Reg cos(Reg x);

Reg sinh(Reg x);
Reg cosh(Reg x);
Reg tanh(Reg x);
Reg asinh(Reg x);
Reg acosh(Reg x);

/// Exact.
Reg fmod(Reg x, Reg y);

}  // namespace plait::cpu
