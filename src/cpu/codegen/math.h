#pragma once

#include <string_view>

#include "cpu/codegen/ssa.h"

// Elementary functions of float32 and float64 vectors. Each is within 4 ULP over the whole range, subnormal numbers
// included, and treats NaN, infinities and signed zeros as C does.

namespace plait::cpu {

// These are inlined.
Reg exp(Reg x);
Reg expm1(Reg x);
Reg log(Reg x);
Reg log1p(Reg x);
Reg tanh(Reg x);
Reg logistic(Reg x);
Reg erf(Reg x);

/// The C function `name`, from SLEEF in whole vectors. `accuracy` is SLEEF's suffix, such as "u10" for 1.0 ULP.
Reg call_sleef(std::string_view name, std::string_view accuracy, const Regs& arguments);
/// The C function `name`, from the C library lane by lane.
Reg call_libm(std::string_view name, const Regs& arguments);
/// What `function` gives for the arguments' lanes, one by one.
Regs lane_by_lane(const Regs& arguments, const std::function<Regs(const Regs&)>& function);

}  // namespace plait::cpu
