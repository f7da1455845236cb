#pragma once

#include <string_view>

#include "cpu/codegen/ssa.h"

// Calls of functions that take vectors of one width only.

namespace plait::cpu {

/// What `function` gives for the arguments' lanes, one by one.
Regs lane_by_lane(const Regs& arguments, const std::function<Regs(const Regs&)>& function);
/// What `function` gives for the arguments, cut or filled up to the processor's own vectors.
Reg in_whole_vectors(const Regs& arguments, const std::function<Reg(const Regs&)>& function);

/// `sum` plus both products of the bfloat16s that each lane of `a` and `b` holds. Subnormal numbers count as zero. Only
/// where the machine `multiplies_pairs`.
Reg add_products_of_pairs(Reg sum, Reg a, Reg b);

/// The C function `name`, from SLEEF. `accuracy` is SLEEF's suffix, such as "u10" for 1.0 ULP.
Reg call_sleef(std::string_view name, std::string_view accuracy, const Regs& arguments);
/// The C function `name`, from the C library.
Reg call_libm(std::string_view name, const Regs& arguments);

}  // namespace plait::cpu
