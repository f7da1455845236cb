#pragma once

#include <vector>

#include "cpu/codegen/ssa.h"

namespace plait::cpu {

/// Coefficients, lowest order first.
using Polynomial = std::vector<double>;
using ExactFunction = std::function<long double(long double)>;

/// The polynomial of `terms` coefficients that meets `function` at the Chebyshev points of [low, high]. Its error is
/// within a small factor of the least possible.
Polynomial interpolate(const ExactFunction& function, long double low, long double high, int terms);

Reg evaluate(const Polynomial& polynomial, Reg x);

/// `function`, which is zero at zero, of an `x` in [0, end]: one of several polynomials of `terms` coefficients. Only
/// where `has_register_tables`.
Reg evaluate_in_pieces(const ExactFunction& function, double end, int terms, Reg x);

}  // namespace plait::cpu
