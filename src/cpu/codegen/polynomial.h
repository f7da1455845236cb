#pragma once

#include <vector>

#include "cpu/codegen/ssa.h"

namespace plait::cpu {

/// Coefficients, lowest order first.
using Polynomial = std::vector<double>;

/// The polynomial of `terms` coefficients that meets `function` at the Chebyshev points of [low, high]. Its error is
/// within a small factor of the least possible.
Polynomial interpolate(long double (*function)(long double), long double low, long double high, int terms);

Reg evaluate(const Polynomial& polynomial, Reg x);

}  // namespace plait::cpu
